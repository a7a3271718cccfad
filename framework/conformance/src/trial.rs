//! Which contract is being tried, and the verdict when it is broken or nothing moves.

use crate::Coverage;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Trial {
    state: Arc<Mutex<State>>,
    coverage: Arc<Mutex<Coverage>>,
    component: &'static str,
    announces: bool,
}

struct State {
    contract: String,
    /// What would explain a stall.
    awaited: String,
    last_sign: Instant,
}

impl Trial {
    /// Starts a thread that fails the trial when it stalls.
    pub fn begin(component: &'static str, announces: bool) -> Self {
        let state =
            State { contract: String::new(), awaited: String::new(), last_sign: Instant::now() };
        let trial = Self {
            state: Arc::new(Mutex::new(state)),
            coverage: Arc::default(),
            component,
            announces,
        };
        let watcher = trial.clone();
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(PATIENCE / 20);
                watcher.fail_if_stalled();
            }
        });
        trial
    }

    /// The name of the component on trial.
    pub fn component(&self) -> &'static str {
        self.component
    }

    /// Names a feature that the component may have, and says whether it has just been exercised.
    pub fn cover(&self, topic: &str, feature: &str, is_exercised: bool) {
        self.coverage().note(topic, feature, is_exercised);
    }

    pub fn coverage(&self) -> MutexGuard<'_, Coverage> {
        self.coverage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `contract` completes the sentence "The component …".
    pub fn step(&self, contract: &str) {
        if self.announces {
            println!("  checking that it {contract}");
        }
        *self.state() =
            State { contract: contract.into(), awaited: String::new(), last_sign: Instant::now() };
    }

    /// Notes a sign of life, and what is to come next.
    pub fn awaiting(&self, what: impl std::fmt::Display) {
        let mut state = self.state();
        (state.awaited, state.last_sign) = (format!(", while waiting for {what}"), Instant::now());
    }

    pub fn fail_if_stalled(&self) {
        if self.state().last_sign.elapsed() > PATIENCE {
            let awaited = self.state().awaited.clone();
            self.fail(&format!("nothing has happened for {PATIENCE:?}{awaited}"))
        }
    }

    pub fn require(&self, holds: bool, otherwise: impl FnOnce() -> String) {
        if !holds {
            self.fail(&otherwise());
        }
    }

    pub fn fail(&self, seen: &str) -> ! {
        let contract = self.state().contract.clone();
        tutti_core::abort(1, &format!("FAILED the check that it {contract}: {seen}"))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
