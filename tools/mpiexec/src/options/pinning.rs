//! The values of Intel MPI's and MVAPICH's variables for pinning. Each function gives the words of
//! `--bind-to` that mean the same as a value, if any do.

use super::count;
use tutti_topology::cpus;

pub fn domain(value: &str, threads: Option<&str>) -> Option<String> {
    let value = value.to_ascii_lowercase();
    if let Some(masks) = value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        let masks =
            masks.split(',').map(|mask| cpus::parse_mask(mask.trim()).filter(|it| !it.is_empty()));
        return Some(given(&masks.collect::<Option<Vec<_>>>()?));
    }
    let of_size =
        |size: &str| Some(format!("hwthread:{}:spread:overload-allowed", count(size).ok()?));
    let binding = match (value.strip_suffix(":compact").unwrap_or(&value), threads) {
        ("auto", _) => "",
        ("node", _) | ("omp", None) => "none",
        // Of nested teams, the outermost counts.
        ("omp", Some(threads)) => return of_size(threads.split(',').next()?.trim()),
        ("core", _) => "core",
        ("socket" | "sock", _) => "socket",
        ("numa", _) => "numa",
        ("cache1", _) => "l1cache",
        ("cache2", _) => "l2cache",
        ("cache3" | "cache", _) => "l3cache",
        (size, _) => return of_size(size),
    };
    Some(binding.into())
}

pub fn processors(value: &str) -> Option<String> {
    match value {
        "allcores" => Some("core".into()),
        "all" => Some("hwthread".into()),
        "allsocks" => Some("socket".into()),
        list => {
            Some(given(&cpus::parse(list).ok()?.into_iter().map(|it| vec![it]).collect::<Vec<_>>()))
        }
    }
}

pub fn cpu_mapping(value: &str) -> Option<String> {
    Some(given(&value.split(':').map(|list| cpus::parse(list).ok()).collect::<Option<Vec<_>>>()?))
}

fn given(sets: &[cpus::Cpus]) -> String {
    let sets: Vec<_> = sets.iter().map(|set| cpus::spell(set).replace(',', "+")).collect();
    format!("user:{}:overload-allowed", sets.join(","))
}
