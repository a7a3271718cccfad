//! Does for the Soft-RoCE guest what it cannot do, or only slowly: installs Hydra, and builds the
//! programs that its tests are likely to need.

use tutti_tests::verbs::{hydra, prepared};
use tutti_tests::{compile, repository};

fn main() {
    hydra();
    let (folder, programs) = (prepared(""), repository().join("tests/programs"));
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    let in_folder = |name: &'static str| {
        let files = programs.join(name).read_dir().unwrap().map(|file| file.unwrap().file_name());
        files.map(move |file| format!("{name}/{}", file.display()))
    };
    let loose = [
        "matching.c",
        "ring.c",
        "traffic.c",
        "steady_state.c",
        "type_maps.c",
        "trouble/soak.c",
        "trouble/flood.c",
        "trouble/slow.c",
        "trouble/wrong.c",
    ]
    .map(String::from);
    let folders = ["cases", "collectives", "dynamic", "library", "rdma"];
    for source in folders.into_iter().flat_map(in_folder).chain(loose) {
        let text = std::fs::read_to_string(programs.join(&source)).unwrap_or_default();
        if source.ends_with(".c") && text.contains("int main") {
            std::fs::copy(compile(&source), prepared(&source)).unwrap();
        }
    }
}
