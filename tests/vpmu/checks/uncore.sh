# The uncore through the kernel's own drivers, against the documented rates.

# check_rates_of EVENT=MILLIONS_PER_SECOND...: all boxes and domains of each event, counted together
check_rates_of() {
    local entry events=() report rate
    for entry; do events+=(-e "${entry%=*}"); done
    report=$(perf stat -a -x ';' "${events[@]}" sleep 2 2>&1)
    for entry; do
        # perf prints Intel's named events in MiB. The time that it gives is the sum over their CPUs.
        rate=$(awk -F ';' -v event="${entry%=*}" -v readers="$(readers_of "${entry%%/*}")" \
            '$3 == event { print $1 * ($2 == "MiB" ? 16384 : 1) / $4 * readers * 1e3 }' <<<"$report")
        expect_between "perf: $entry million a second" "${entry##*=} * 0.98" "${entry##*=} * 1.02" "$rate"
    done
}

readers_of() {
    tr , '\n' <"/sys/bus/event_source/devices/$1/cpumask" | wc -l
}

check_uncore() {
    local pmus
    pmus=$(cd /sys/bus/event_source/devices && grep -s '' {amd_,uncore_imc}*/cpumask | sed 's|/cpumask||' | xargs)
    expect "uncore PMUs and their CPUs" "$uncore_pmus" "$pmus"
    # shellcheck disable=SC2086
    [[ -z $uncore_rates ]] || check_rates_of $uncore_rates
}
