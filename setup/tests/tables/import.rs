use std::fs;

use serde_json::json;
use tempfile::TempDir;

use crate::{json, rawpmc};

const SAMPLE: &str = include_str!("../samples/vendor-events.json");

pub fn directory_with(files: &[(&str, &str)]) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = directory.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    directory
}

#[test]
fn each_oddity_of_a_vendors_list_gives_the_right_encoding() {
    let directory = directory_with(&[("new_core.json", SAMPLE)]);
    rawpmc(directory.path(), "import new_core.json --model GenuineIntel-18-9 -o new.toml").unwrap();
    for (event, expected) in [
        ("plain.one", json!(["gp1", "0x10844f2e", null, null])),
        ("WIDE.MASK", json!(["gp9", "0x110020000c4", null, null])),
        ("OFFCORE.BOTH", json!(["gp0", "0x1b7", "0x1a6", "0x8000000000010001"])),
        ("OFFCORE.SECOND", json!(["gp0", "0x2b7", "0x1a7", "0x10002"])),
        ("FRONT.END", json!(["gp0", "0x1c6", "0x3f7", "0x11"])),
        ("FIXED.FROM_ONE", json!(["fixed0", null, null, null])),
        ("FIXED.MISNUMBERED", json!(["fixed1", null, null, null])),
        ("FIXED.AS_BIT", json!(["fixed5", null, null, null])),
    ] {
        let plan = json(
            directory.path(),
            &format!("setup --dry-run --no-fixed --table new.toml --model new -e {event}"),
        );
        let last = plan["cpus"][0]["counters"].as_array().unwrap().last().unwrap();
        assert_eq!(
            json!([last["counter"], last["config"], last["msr"], last["msr_value"]]),
            expected,
            "{event}"
        );
    }
}

#[test]
fn four_alternatives_keep_their_pairing() {
    let table = rawpmc(directory_with(&[("a.json", SAMPLE)]).path(), "import a.json").unwrap();
    assert!(
        table.contains("umask = [0x01, 0x02, 0x04, 0x08], msr = [0x3e0, 0x3e1, 0x3e2, 0x3e3]"),
        "{table}"
    );
}

#[test]
fn descriptions_are_kept_on_one_line_unless_declined() {
    let directory = directory_with(&[("a.json", SAMPLE)]);
    let table = rawpmc(directory.path(), "import a.json -o a.toml")
        .and_then(|_| rawpmc(directory.path(), "list widgets --model skylake --table a.toml"));
    assert!(table.unwrap().contains("Counts \"quoted\" widgets"));
    let bare = rawpmc(directory.path(), "import a.json --no-descriptions").unwrap();
    assert!(!bare.contains("widgets") && !bare.contains("UNC_BOX") && !bare.contains("errata"), "{bare}");
}

#[test]
fn a_list_saved_another_way_gives_the_same_table() {
    let resaved = format!("\u{feff}{}", SAMPLE.replace('\n', "\r\n").replace("UMask", "umask"));
    let tables = [SAMPLE, &resaved]
        .map(|text| rawpmc(directory_with(&[("a.json", text)]).path(), "import a.json").unwrap());
    assert_eq!(tables[0], tables[1]);
}

#[test]
fn the_models_come_from_intels_map_file_or_else_the_name_of_the_list() {
    let map = "Family-model,Version,Filename,EventType,Core Type,Native Model ID,Core Role Name\n\
        GenuineIntel-6-F0-[01],V1,/NEW/events/new_core.json,core,,,\n\
        GenuineIntel-6-F1,V1,/NEW/events/new_core.json,hybridcore,0x20,0x2,LowPower_Atom\n\
        GenuineIntel-6-F2,V1,/OLD/events/renew_core.json,core,,,\n";
    let files =
        [("mapfile.csv", map), ("NEW/events/new_core.json", SAMPLE), ("lunarlake_skymont_core.json", SAMPLE)];
    let directory = directory_with(&files);
    let mapped = rawpmc(directory.path(), "import NEW/events/new_core.json").unwrap();
    assert!(mapped.contains(
        r#"models = ["GenuineIntel-6-F0-0", "GenuineIntel-6-F0-1", "GenuineIntel-6-F1/lowpower"]"#
    ));
    let named = rawpmc(directory.path(), "import lunarlake_skymont_core.json").unwrap();
    assert!(named.contains(r#"extends = "lunarlake/atom""#), "{named}");
}

#[test]
fn a_hybrid_directory_of_linux_gives_one_kind_of_core_at_a_time() {
    let events = r#"[{"EventName": "A.B", "EventCode": "0xae", "Unit": "cpu_core"}, {"EventName": "A.B", "EventCode": "0xe", "Unit": "cpu_atom"}]"#;
    let directory =
        directory_with(&[("x/pipeline.json", events), ("x/metricgroups.json", r#"{"Bad": "words"}"#)]);
    assert!(rawpmc(directory.path(), "import x").unwrap_err().contains("--kind core"));
    assert!(
        rawpmc(directory.path(), "import x --kind atom").unwrap().ends_with("\"A.B\" = { event = 0x0e }\n")
    );
}

#[test]
fn a_list_that_could_be_misread_is_refused_and_the_output_is_kept() {
    for (from, to, cause) in [
        (r#""0X2e""#, r#""24""#, "event `PLAIN.ONE`: EventCode has `24`"),
        (r#""0X2e""#, "46", "write a string"),
        (r#""EventCode": "0X2e","#, "", "neither an EventCode"),
        (r#""16""#, r#""256""#, "up to 255"),
        (r#""Invert": "1""#, r#""Invert": "yes""#, "not 0 or 1"),
        ("0x3F7", "0x10", "MSR 0x10 is not a register"),
        (r#""MSRIndex": "0x3F7","#, "", "no MSRIndex"),
        ("WIDE.MASK", "plain.one", "listed twice"),
        ("MSRIndex-UMask", "MSRIndex-UMask-Counter", "cannot express"),
        (r#""Events": ["#, r#""Events": [,"#, "line 3"),
        ("Events", "Rows", "no core events"),
    ] {
        let directory = directory_with(&[("a.json", &SAMPLE.replace(from, to)), ("a.toml", "before")]);
        let error = rawpmc(directory.path(), "import a.json -o a.toml").unwrap_err();
        assert!(error.contains("a.json") && error.contains(cause), "{error}");
        assert_eq!(fs::read_to_string(directory.path().join("a.toml")).unwrap(), "before");
    }
}

#[test]
fn a_model_in_the_name_of_a_list_is_the_only_one_that_gets_its_events() {
    for (name, line) in [
        ("GenuineIntel-6-5E-core.json", r#"models = ["GenuineIntel-6-5E"]"#),
        ("GenuineIntel-6-55-4-core.json", r#"models = ["GenuineIntel-6-55-4"]"#),
        ("GenuineIntel-6-55-[56]-core.json", r#"models = ["GenuineIntel-6-55-5", "GenuineIntel-6-55-6"]"#),
        ("GenuineIntel-6-97-hybridcore-Atom.json", r#"models = ["GenuineIntel-6-97/atom"]"#),
        ("GenuineIntel-6-97-hybridcore-Core.json", r#"models = ["GenuineIntel-6-97/core"]"#),
        ("skylake_core_v59.json", r#"extends = "skylake""#),
        ("icelake/cache.json", r#"extends = "icelake""#),
        ("unheard-of.json", r#"vendor = "GenuineIntel""#),
    ] {
        let directory = directory_with(&[(name, SAMPLE)]);
        rawpmc(directory.path(), &format!("import {name} -o new.toml")).unwrap();
        let table = fs::read_to_string(directory.path().join("new.toml")).unwrap();
        assert!(table.contains(line), "{name}: {table}");
        let on_zen =
            rawpmc(directory.path(), "setup --dry-run --table new.toml --model amdzen4 -e PLAIN.ONE");
        assert!(on_zen.unwrap_err().contains("no event is called"), "{name}");
    }
}

#[test]
fn a_hybrid_model_needs_its_kind_of_core() {
    let directory = directory_with(&[("GenuineIntel-6-97-core.json", SAMPLE)]);
    let import = |options| rawpmc(directory.path(), &format!("import GenuineIntel-6-97-core.json {options}"));
    assert!(import("").unwrap_err().contains("--kind atom"));
    assert!(import("--kind atom").unwrap().contains(r#"["GenuineIntel-6-97/atom"]"#));
    assert!(
        import("--model GenuineIntel-6-B7 --kind core").unwrap().contains(r#"["GenuineIntel-6-B7/core"]"#)
    );
}

#[test]
fn a_map_file_is_read_by_its_headings_or_refused() {
    let import = |map| {
        let directory = directory_with(&[("mapfile.csv", map), ("new_core.json", SAMPLE)]);
        rawpmc(directory.path(), "import new_core.json")
    };
    let reordered = import("Core Role Name,Filename,Family-model\nAtom,/new_core.json,GenuineIntel-6-F1\n");
    assert!(reordered.unwrap().contains(r#"models = ["GenuineIntel-6-F1/atom"]"#));
    for (map, cause) in [
        ("Family-model;Filename\nGenuineIntel-6-F1;/new_core.json\n", "separated by commas"),
        (
            "Family-model,Filename,EventType\nGenuineIntel-6-F1,/new_core.json,hybridcore\n",
            "no Core Role Name",
        ),
    ] {
        let error = import(map).unwrap_err();
        assert!(error.contains(cause) && error.contains("try: --model"), "{error}");
    }
}
