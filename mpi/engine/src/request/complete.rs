//! Waiting for requests, and testing them.
//!
//! Flags, indices and counts are set in place, since the program needs them even if an operation
//! failed.

use super::{Request, Requests, SENT, State};
use crate::constants::{ERR_IN_STATUS, SUCCESS, UNDEFINED};
use crate::{Array, Engine, Error, Handle, Result, Status, Statuses};
use tutti_core::Channel;

#[inline(always)]
fn wait_for(
    mpi: &Engine,
    handle: Handle<Request>,
    statuses: impl Statuses,
    index: usize,
    gone: impl FnOnce(),
) -> Result<()> {
    if handle == SENT {
        statuses.set(index, || Status::EMPTY);
        gone();
        return Ok(());
    }
    if handle == Handle::NULL {
        statuses.set_empty(index);
        return Ok(());
    }
    let request = mpi.requests.find(mpi, handle)?;
    match request.state() {
        State::Inactive => {
            statuses.set_empty(index);
            return Ok(());
        }
        State::Pending if mpi.runtime()?.tolerates_faults() => {
            wait_unless_obstructed(mpi, request)?
        }
        State::Pending => {
            channel_of(mpi, request)?.wait_until(|| request.state() != State::Pending)
        }
        State::Complete => {}
    }
    mpi.requests.finish(request, statuses, index, gone)
}

#[inline(always)]
fn channel_of(mpi: &Engine, request: &Request) -> Result<&'static Channel> {
    Ok(&mpi.runtime()?.channels()[usize::from(request.channel)])
}

#[cold]
#[inline(never)]
fn wait_unless_obstructed(mpi: &Engine, request: &Request) -> Result<()> {
    mpi.runtime()?.wait_until(|| request.state() != State::Pending || request.obstacle().is_err());
    request.obstacle()
}

#[inline(always)]
pub fn wait(mpi: &Engine, handle: &mut Handle<Request>, status: impl Statuses) -> Result<()> {
    wait_for(mpi, *handle, status, 0, || *handle = Handle::NULL)
}

#[inline(always)]
pub fn waitall(
    mpi: &Engine,
    count: usize,
    requests: impl Requests,
    statuses: impl Statuses,
) -> Result<()> {
    let mut errors = Errors(None);
    for index in 0..count {
        let handle = requests.get(index);
        let result = wait_for(mpi, handle, statuses, index, || requests.clear(index));
        if result.is_err() && requests.get(index) == handle {
            // A bad handle is the call's own error, not an operation's.
            mpi.requests.find(mpi, handle)?;
        }
        errors.note(statuses, index, result);
    }
    errors.into_result()
}

#[inline(always)]
pub fn test(
    mpi: &Engine,
    handle: &mut Handle<Request>,
    done: &mut i64,
    status: impl Statuses,
) -> Result<()> {
    *done = 0;
    if state(mpi, *handle)? == State::Pending {
        mpi.runtime()?.poll_held();
        if state(mpi, *handle)? == State::Pending {
            return obstacle(mpi, *handle);
        }
    }
    *done = 1;
    wait(mpi, handle, status)
}

#[inline(always)]
fn state(mpi: &Engine, handle: Handle<Request>) -> Result<State> {
    if handle == Handle::NULL {
        Ok(State::Inactive)
    } else {
        Ok(mpi.requests.find(mpi, handle)?.state())
    }
}

/// For a pending request.
#[inline(always)]
fn obstacle(mpi: &Engine, handle: Handle<Request>) -> Result<()> {
    match mpi.runtime()?.tolerates_faults() {
        true => mpi.requests.find(mpi, handle)?.obstacle(),
        false => Ok(()),
    }
}

/// The first failure among several operations.
///
/// Each status gets its code even if none fails. The standard asks for that only after a failure,
/// but Open MPI and MPICH do it always, and programs read the field.
struct Errors(Option<Error>);

impl Errors {
    #[inline(always)]
    fn note(&mut self, statuses: impl Statuses, index: usize, result: Result<()>) {
        match result {
            Ok(()) => statuses.set_error(index, SUCCESS),
            Err(cause) => self.0 = Some(Self::record(self.0.take(), statuses, index, cause)),
        }
    }

    #[cold]
    fn record(first: Option<Error>, statuses: impl Statuses, index: usize, cause: Error) -> Error {
        statuses.set_error(index, cause.code());
        first.unwrap_or_else(|| {
            let message = || format!("status {index}: {}", crate::error_code::describe(&cause));
            Error::new(ERR_IN_STATUS, message).to(cause.target())
        })
    }

    #[inline(always)]
    fn into_result(self) -> Result<()> {
        self.0.map_or(Ok(()), Err)
    }
}

/// How a call treats an array of requests.
#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Wait,
    Test,
    /// Like a test, but the requests stay as they are.
    Look,
}

struct Set<'a, R> {
    mpi: &'a Engine,
    count: usize,
    requests: R,
    manner: Manner,
}

impl<R: Requests> Set<'_, R> {
    /// One that is obstructed counts as complete, and so gets to report that.
    #[inline(always)]
    fn state(&self, index: usize) -> Result<State> {
        let (mpi, handle) = (self.mpi, self.requests.get(index));
        Ok(match state(mpi, handle)? {
            State::Pending if self.manner != Manner::Look && obstacle(mpi, handle).is_err() => {
                State::Complete
            }
            state => state,
        })
    }

    /// The state of the most advanced request, and its index if it is complete.
    #[inline(always)]
    fn foremost(&self) -> Result<(State, usize)> {
        let mut best = State::Inactive;
        for index in 0..self.count {
            match self.state(index)? {
                State::Complete => return Ok((State::Complete, index)),
                State::Pending => best = State::Pending,
                State::Inactive => {}
            }
        }
        Ok((best, 0))
    }

    /// [`Self::foremost`], after as much progress as the manner allows.
    #[inline(always)]
    fn advance(&self) -> Result<(State, usize)> {
        let (runtime, mut found) = (self.mpi.runtime()?, Ok((State::Pending, 0)));
        let mut look = || {
            found = self.foremost();
            !matches!(found, Ok((State::Pending, _)))
        };
        if self.manner == Manner::Wait {
            runtime.wait_on_held(look);
        } else if !look() && runtime.poll_held() {
            look();
        }
        found
    }

    /// Reports the request at `index`, which is not pending, at `place`.
    #[inline(never)]
    fn report(&self, index: usize, statuses: impl Statuses, place: usize) -> Result<()> {
        let handle = self.requests.get(index);
        if self.manner != Manner::Look || self.state(index)? == State::Inactive {
            return wait_for(self.mpi, handle, statuses, place, || self.requests.clear(index));
        }
        let (status, result) = self.mpi.requests.find(self.mpi, handle)?.report();
        statuses.set(place, || status);
        result
    }

    #[inline(always)]
    fn any(&self, chosen: &mut i64, status: impl Statuses) -> Result<bool> {
        *chosen = UNDEFINED.into();
        match self.advance()? {
            (State::Pending, _) => return Ok(false),
            (State::Inactive, _) => status.set_empty(0),
            (State::Complete, index) => {
                *chosen = index as i64;
                self.report(index, status, 0)?;
            }
        }
        Ok(true)
    }

    fn some(&self, found: &mut i64, indices: Array, statuses: impl Statuses) -> Result<()> {
        // Otherwise the first request to complete could keep the others from progressing.
        self.mpi.runtime()?.poll_held();
        let (state, first) = self.advance()?;
        *found = if state == State::Inactive { UNDEFINED.into() } else { 0 };
        let mut errors = Errors(None);
        for index in first..self.count {
            if self.state(index)? == State::Complete {
                let place = *found as usize;
                indices.set(place, index as i64)?;
                *found += 1;
                errors.note(statuses, place, self.report(index, statuses, place));
            }
        }
        errors.into_result()
    }

    fn all(&self, done: &mut i64, statuses: impl Statuses) -> Result<()> {
        let mut polled = false;
        *done = 0;
        for index in 0..self.count {
            if self.state(index)? == State::Pending && !std::mem::replace(&mut polled, true) {
                self.mpi.runtime()?.poll_held();
            }
            if self.state(index)? == State::Pending {
                return Ok(());
            }
        }
        *done = 1;
        let mut errors = Errors(None);
        for index in 0..self.count {
            errors.note(statuses, index, self.report(index, statuses, index));
        }
        errors.into_result()
    }
}

pub fn waitany(
    mpi: &Engine,
    count: usize,
    requests: impl Requests,
    index: &mut i64,
    status: impl Statuses,
) -> Result<()> {
    Set { mpi, count, requests, manner: Manner::Wait }.any(index, status).map(|_| ())
}

pub fn waitsome(
    mpi: &Engine,
    count: usize,
    requests: impl Requests,
    found: &mut i64,
    indices: Array,
    statuses: impl Statuses,
) -> Result<()> {
    Set { mpi, count, requests, manner: Manner::Wait }.some(found, indices, statuses)
}

pub fn get_status(
    mpi: &Engine,
    request: Handle<Request>,
    done: &mut i64,
    status: impl Statuses,
) -> Result<()> {
    get_status_any(mpi, 1, request, &mut 0, done, status)
}

/// One request that is only looked at.
impl Requests for Handle<Request> {
    fn get(self, _: usize) -> Self {
        self
    }

    fn clear(self, _: usize) {}
}

/// The calls that do not wait, in one manner.
macro_rules! tests {
    ($manner:expr => $any:ident, $some:ident, $all:ident) => {
        pub fn $any(
            mpi: &Engine,
            count: usize,
            requests: impl Requests,
            index: &mut i64,
            done: &mut i64,
            status: impl Statuses,
        ) -> Result<()> {
            let result = Set { mpi, count, requests, manner: $manner }.any(index, status);
            *done = (*index >= 0 || matches!(result, Ok(true))).into();
            result.map(|_| ())
        }

        pub fn $some(
            mpi: &Engine,
            count: usize,
            requests: impl Requests,
            found: &mut i64,
            indices: Array,
            statuses: impl Statuses,
        ) -> Result<()> {
            Set { mpi, count, requests, manner: $manner }.some(found, indices, statuses)
        }

        pub fn $all(
            mpi: &Engine,
            count: usize,
            requests: impl Requests,
            done: &mut i64,
            statuses: impl Statuses,
        ) -> Result<()> {
            Set { mpi, count, requests, manner: $manner }.all(done, statuses)
        }
    };
}

tests!(Manner::Test => testany, testsome, testall);
tests!(Manner::Look => get_status_any, get_status_some, get_status_all);
