//! The profile with other people's programs: a browser, and Python.

use tutti_tests::foreign::source;
use tutti_tests::profile::Profiled;
use tutti_tests::{Fabric, Run, compile, repository};

/// What the page shows once its script has run. A screenshot is left in `target`.
fn opened(profiled: &Profiled, name: &str) -> String {
    let browse = |flag: &str| {
        let flags =
            ["--net", "chromium", "--headless", "--no-sandbox", "--window-size=1100,1450", flag];
        let page = profiled.folder.path().join("report.html");
        Run::new("unshare")
            .args(flags)
            .arg(page)
            .env("HOME", profiled.folder.path())
            .succeeds()
            .stdout
    };
    browse(&format!("--screenshot={}/target/profile-{name}.png", repository().display()));
    browse("--dump-dom")
}

#[test]
fn the_page_opens_with_no_network_and_names_stay_text() {
    const HOSTILE: &str = "</script><img src=x><!--";
    for ranks in [4, 256] {
        let program =
            |job: Run| job.arg(compile("profile/planted.c")).arg("halo").limit_seconds(300);
        let page = opened(&Profiled::run(Fabric::Host.mpiexec(ranks), program), &ranks.to_string());
        assert!(
            page.contains(&format!(">{ranks} rank(s) over")) && page.contains(">MPI_Waitall</td>"),
            "{page}"
        );
    }
    let program = |job: Run| job.arg(compile("profile/planted.c")).args(["halo", HOSTILE]);
    let profiled = Profiled::run(Fabric::Host.mpiexec(2), program);
    let page = opened(&profiled, "names");
    assert!(
        page.contains("halo &lt;/script&gt;&lt;img src=x&gt;") && !page.contains("<img"),
        "{page}"
    );
    assert_eq!(profiled.report["command"][2], HOSTILE);
}

#[test]
fn a_place_in_python_is_its_file_and_line() {
    for fabric in [Fabric::Host, Fabric::Cluster] {
        let program = |job: Run| job.arg("/usr/bin/python3").arg(source("profile/planted.py"));
        Profiled::run(fabric.mpiexec(4), program).blames(1, "planted.py", "imbalance");
    }
}
