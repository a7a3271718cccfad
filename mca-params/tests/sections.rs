//! Sections of files, and the patterns in their conditions.

use mca_params::{Condition, Fact, Layer, Section, Settings, file, matches};

fn parse(name: &str, text: &str) -> Result<Settings, String> {
    file::parse(text.as_bytes(), name, Layer::Site).map_err(|why| why.to_string())
}

#[test]
fn patterns() {
    for (pattern, fitting, others) in [
        ("n[1-16]", "n1 n9 N16", "n0 n17 n01 n n1x"),
        ("n[01-16,020]", "n01 n16 n020", "n1 n20 n001"),
        ("r[1-2]n[8-12]-ib", "r1n8-ib r2n12-ib", "r3n8-ib r1n13-ib r1n8"),
        ("n[1-2][0-9]", "n10 n29", "n1 n30"),
        ("*a*b?", "abc xaxbbx", "ab bac"),
    ] {
        assert!(fitting.split(' ').all(|name| matches(pattern, name)), "{pattern}");
        assert!(!others.split(' ').any(|name| matches(pattern, name)), "{pattern}");
    }
}

#[test]
fn every_spelling_gives_the_same_section() {
    let condition = |fact, negated, patterns: &[&str]| Condition {
        fact,
        negated,
        patterns: patterns.iter().map(|&pattern| pattern.into()).collect(),
    };
    let conditions = [
        condition(Fact::Host, false, &["gpu*", "n[1-4,7]"]),
        condition(Fact::Cpu, true, &["*EPYC 9*"]),
    ];
    for (name, text) in [
        ("x.conf", "[when host=gpu*,n[1-4,7] cpu='^*EPYC 9*']\nx_a = in\n[all]\nx_a = out"),
        (
            "x.conf",
            "x_a=out\n[ When host = gpu*, n[1-4,7]\tcpu = “^*EPYC 9*” ] # why\n--mca x_a in",
        ),
        (
            "x.toml",
            "[[when]]\nhost = ['gpu*', 'n[1-4,7]']\ncpu = '^*EPYC 9*'\nx.a = 'in'\n[x]\na = 'out'",
        ),
        (
            "x.toml",
            "x_a = 'out'\n[[when]]\nhost = 'gpu*,n[1-4,7]'\ncpu = ['^*EPYC 9*']\n[when.x]\na = 'in'",
        ),
    ] {
        let settings = parse(name, text).unwrap();
        assert!(
            matches!(&settings.sections[..], [only] if only.conditions == conditions),
            "{text}"
        );
        let value = |applies: bool| {
            settings
                .clone()
                .with_sections(&|_: &Section| applies)
                .winner("x_a")
                .unwrap()
                .value
                .clone()
        };
        assert_eq!([value(true), value(false)], ["in", "out"], "{text}");
    }
}

#[test]
fn a_bad_heading_is_refused_with_its_line() {
    for (name, text, line, phrase) in [
        ("x.conf", "\n[when]", 2, "needs a condition"),
        ("x.conf", "[when hosts=n1]", 1, "did you mean host?"),
        ("x.conf", "[when rack=1]", 1, "host, partition, arch"),
        ("x.conf", "[when host=]", 1, "has no value"),
        ("x.conf", "[when host=n1 n2]", 1, "host=a,b"),
        ("x.conf", "[when host=n1 host=n2]", 1, "host=a,b"),
        ("x.conf", "[when host=n[1-4]", 1, "brackets"),
        ("x.conf", "[when host=n[4-1]]", 1, "brackets"),
        ("x.conf", "[when host=a,^b]", 1, "once, at the front"),
        ("x.conf", "[when path=dev/x]", 1, "start with /"),
        ("x.conf", "[when host=n1] btl = self", 1, "a line such as"),
        ("x.conf", "[gpu]", 1, "a line such as"),
        ("x.toml", "\n[[when]]\nbtl = 'self'", 2, "needs a condition"),
        ("x.toml", "[[when]]\narch = 'x'\nhosts = 'n1'", 3, "did you mean host?"),
        ("x.toml", "[[when]]\nhost = 'n1 n2'", 2, "commas"),
    ] {
        let message = parse(name, text).unwrap_err();
        assert!(message.starts_with(&format!("{name}:{line}: ")), "{message}");
        assert!(message.contains(phrase), "{message}");
    }
}
