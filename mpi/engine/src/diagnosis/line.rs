//! This process's connection for status reports, made when it first has any.

use std::cell::OnceCell;
use std::sync::OnceLock;
use tutti_launch_protocol::diagnosis::StatusReport;
use tutti_launch_protocol::{Link, Reply, Request, SOCKET_VARIABLE};

/// The name of the socket of Tutti's `mpiexec`, if that started this process.
pub fn launcher() -> Option<&'static str> {
    static NAME: OnceLock<Option<String>> = OnceLock::new();
    NAME.get_or_init(|| std::env::var(SOCKET_VARIABLE).ok()).as_deref()
}

pub(crate) struct Line(OnceCell<Option<Link>>);

impl Line {
    pub const fn new() -> Self {
        Self(OnceCell::new())
    }

    fn link(&self) -> Option<&Link> {
        self.0.get_or_init(|| Link::connect(launcher()?).ok()).as_ref()
    }

    /// Never blocks. Returns whether they went.
    pub fn offer(&self, status_report: StatusReport<u64>) -> bool {
        self.link().is_some_and(|link| link.offer(&Request::Tell(status_report)))
    }

    /// For status reports that need an answer. Returns whether it came.
    pub fn deliver(&self, status_report: StatusReport<u64>) -> bool {
        let tell = |link: &Link| {
            link.send(&Request::Tell(status_report), None).and_then(|()| link.receive::<Reply>())
        };
        self.link().is_some_and(|link| tell(link).is_ok())
    }
}
