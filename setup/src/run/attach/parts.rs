//! The threads, CPUs, cores or sockets that have rows of their own.

use std::collections::{BTreeMap, HashMap};
use std::fs;

use rawpmc_linux::perf::Scope;
use rawpmc_linux::topology::Place;

use super::options::Per;
use crate::timeline::Part;

/// Which part each thread or CPU belongs to.
#[derive(Default)]
pub(super) struct Assignment(HashMap<(i32, Option<usize>), usize>);

impl Assignment {
    /// With no parts, everything belongs to the first.
    pub(super) fn part_of(&self, scope: Scope) -> usize {
        self.0.get(&key(scope)).copied().unwrap_or(0)
    }
}

fn key(scope: Scope) -> (i32, Option<usize>) {
    (scope.thread.as_raw(), scope.cpu)
}

/// The parts that `scopes` make, in the order of their numbers.
pub(super) fn divide(scopes: &[Scope], per: Per, places: &[Place]) -> (Vec<Part>, Assignment) {
    // Older kernels number the cores of each die from 0.
    let is_namesake = |one: &Place, other: &Place| {
        (one.package, one.core) == (other.package, other.core) && one.die != other.die
    };
    let needs_die = places.iter().any(|one| places.iter().any(|other| is_namesake(one, other)));
    let mut groups: BTreeMap<_, (Part, Vec<Scope>)> = BTreeMap::new();
    for &scope in scopes {
        let place = places.iter().find(|place| Some(place.cpu) == scope.cpu);
        let (socket, die, core) = place.map_or((0, 0, 0), |place| (place.package, place.die, place.core));
        let (order, name) = match (per, scope.cpu) {
            (Per::Socket, _) => ((socket, 0, 0), format!("socket {socket}")),
            (Per::Core, _) if needs_die => {
                ((socket, die, core), format!("socket {socket} die {die} core {core}"))
            }
            (Per::Core, _) => ((socket, 0, core), format!("socket {socket} core {core}")),
            (Per::Cpu, Some(cpu)) => ((cpu, 0, 0), format!("cpu {cpu}")),
            _ => ((scope.thread.as_raw().unsigned_abs() as usize, 0, 0), thread_name(scope)),
        };
        let part = Part { name, cpu: scope.cpu.filter(|_| per == Per::Cpu) };
        groups.entry(order).or_insert((part, Vec::new())).1.push(scope);
    }
    let members =
        groups.values().enumerate().flat_map(|(at, (_, scopes))| scopes.iter().map(move |&it| (key(it), at)));
    let assignment = Assignment(members.collect());
    (groups.into_values().map(|(part, _)| part).collect(), assignment)
}

/// As perf has it: `worker-4711`.
fn thread_name(Scope { thread, .. }: Scope) -> String {
    let name = fs::read(format!("/proc/{thread}/comm")).unwrap_or_else(|_| "thread".into());
    format!("{}-{thread}", String::from_utf8_lossy(&name).trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cpus_of_a_core_or_a_socket_share_a_row_however_they_are_numbered() {
        // As on many servers, the sockets alternate, and the second threads come after all first ones.
        let places =
            Vec::from_iter((0..8).map(|cpu| Place { cpu, package: cpu % 2, die: 0, core: cpu / 2 % 2 }));
        let scopes = [1, 2, 3, 5].map(Scope::of_cpu);
        let rows = |per| {
            let (parts, assignment) = divide(&scopes, per, &places);
            scopes.map(|scope| parts[assignment.part_of(scope)].name.clone())
        };
        assert_eq!(rows(Per::Cpu), ["cpu 1", "cpu 2", "cpu 3", "cpu 5"]);
        assert_eq!(rows(Per::Socket), ["socket 1", "socket 0", "socket 1", "socket 1"]);
        assert_eq!(
            rows(Per::Core),
            ["socket 1 core 0", "socket 0 core 1", "socket 1 core 1", "socket 1 core 0"]
        );
    }

    #[test]
    fn cores_of_one_number_on_two_dies_have_a_row_each() {
        let places = Vec::from_iter((0..4).map(|cpu| Place { cpu, package: 0, die: cpu % 2, core: 0 }));
        let (parts, _) = divide(&[0, 1, 2, 3].map(Scope::of_cpu), Per::Core, &places);
        let names = Vec::from_iter(parts.iter().map(|part| &part.name[..]));
        assert_eq!(names, ["socket 0 die 0 core 0", "socket 0 die 1 core 0"]);
    }
}
