//! Reads and writes, in all their forms.
//!
//! A call that returns a request, or begins a split collective, does what it can at once. Only a
//! non-blocking collective has work left when it returns.

use super::aggregated::Rounds;
use super::payload::Payload;
use super::view::View;
use super::{Direction, File, independent};
use crate::errhandler::Target;
use crate::request::{self, Request};
use crate::{Engine, Handle, Region, Result, Status, Statuses, fail};
use std::ops::Range;
use std::rc::Rc;

/// Where an access starts.
#[derive(Clone, Copy)]
enum Start {
    At(i64),
    Individual,
    Shared,
    /// At the shared pointer, after the data of the lower ranks.
    Ordered,
}

/// A checked access, whose file pointer has moved.
struct Access {
    file: Rc<File>,
    view: Rc<View>,
    direction: Direction,
    payload: Payload,
    stream: Range<u64>,
    /// Where the individual pointer was and is, if this access has moved it.
    pointer: Option<[i64; 2]>,
}

impl Access {
    fn new(
        mpi: &Engine,
        file: &Rc<File>,
        direction: Direction,
        place: Start,
        region: Region,
    ) -> Result<Self> {
        let (data, view) = (region.check(mpi)?, file.view());
        let datatype = mpi.object(region.datatype, "datatype")?;
        file.require_access(direction)?;
        if matches!(place, Start::At(_) | Start::Individual) {
            file.require_random_access()?;
        }
        let elements = (region.address, region.count as usize, datatype);
        let payload = Payload::new((&view.representation, direction), elements, data)?;
        let (len, unit) = (payload.len(), view.unit);
        if !len.is_multiple_of(unit) {
            return Err(fail!(
                ERR_TYPE,
                "count and datatype make {len} bytes, which is not whole etypes of {unit}"
            ));
        }
        let amount = (len / unit) as i64;
        let position = match place {
            Start::At(offset) => offset,
            Start::Individual => file.position.get(),
            Start::Shared => file.shared.add(mpi, amount)?,
            Start::Ordered => file.take_in_rank_order(mpi, amount)?,
        };
        let stream = match (view.stream(position, len), place) {
            (stream, Start::Ordered) => file.agree(stream)?,
            (stream, _) => stream?,
        };
        let pointer = matches!(place, Start::Individual).then(|| [position, position + amount]);
        pointer.inspect(|&[_, after]| file.position.set(after));
        Ok(Self { file: file.clone(), view, direction, payload, stream, pointer })
    }

    /// It waits only in atomic mode.
    fn alone(&mut self) -> Result<Status> {
        let Self { file, view, direction, payload, stream, .. } = self;
        let (storage, most) = (&file.storage, file.hints.get().ind_rd_buffer_size);
        let transfer = || {
            let mut done = 0;
            while done < payload.len() {
                let len = payload.longest_piece(most).min(payload.len() - done);
                let start = stream.start + done as u64;
                let (runs, bytes) = (view.runs(start..start + len as u64), payload.next(len)?);
                let moved = match direction {
                    Direction::Read => independent::read(storage, runs, bytes, most)?,
                    Direction::Write => {
                        independent::write(storage, runs, *bytes, most).map(|()| len)?
                    }
                };
                done += moved;
                if moved < len {
                    break;
                }
            }
            Ok(done)
        };
        let moved = match file.atomicity.is_on() && !stream.is_empty() {
            true => file.atomically(view.span(stream), *direction, transfer),
            false => storage.coherently(|| view.span(stream), *direction, transfer),
        }?;
        self.conclude(moved)
    }

    /// Takes its turn among the file's collectives now, and must be polled before the next is called.
    /// The outer error means that a rank has not taken part.
    fn collectively(mut self) -> impl Future<Output = Result<Result<Status>>> {
        // A task must not wait for a lock.
        let atomic = self.file.atomicity.is_on().then(|| self.alone());
        let (file, turn) = (self.file.clone(), self.file.take_turn());
        async move {
            let plan = Rounds::plan(&file, &self.view, self.direction, self.stream.clone()).await;
            turn.run(async {
                let result = match (plan.inspect_err(|_| self.restore_pointer())?, atomic) {
                    (_, Some(result)) => result,
                    (None, _) => self.alone(),
                    (Some(rounds), _) => {
                        let moved = rounds.transfer(&file, &self.view, &mut self.payload).await;
                        moved.and_then(|moved| self.conclude(moved))
                    }
                };
                Ok(file.exchange.agree(result).await)
            })
            .await
        }
    }

    /// The rank that has refused the access has not moved its pointer either.
    fn restore_pointer(&self) {
        let position = &self.file.position;
        if let Some([before, _]) = self.pointer.filter(|&[_, after]| position.get() == after) {
            position.set(before);
        }
    }

    fn conclude(&mut self, moved: usize) -> Result<Status> {
        Ok(Status { bytes: self.payload.finish(moved)?, ..Status::EMPTY })
    }

    fn take_part(self) -> Result<Result<Status>> {
        request::block_on(self.file.comm.runtime, self.collectively())
    }

    fn wait_collectively(self) -> Result<Status> {
        self.take_part()?
    }
}

/// An access that fails has moved no data that the program can rely on.
fn report(result: Result<Status>, status: impl Statuses) -> Result<()> {
    status.set(0, || *result.as_ref().unwrap_or(&Status::EMPTY));
    result.map(|_| ())
}

fn spawn(
    mpi: &Engine,
    file: &Rc<File>,
    work: impl Future<Output = Result<Status>> + 'static,
) -> Started {
    let file = file.clone();
    request::spawn(mpi, None, async move { work.await.map_err(|it| it.to(Target::of_file(&file))) })
}

type Started = Result<Handle<Request>>;

/// The forms of a call that differ only in how it completes. `offset` is a parameter of them all.
macro_rules! forms {
    ($direction:ident, $place:ident $(($offset:ident))?: $($form:ident $name:ident $($end:ident)?),*) => {
        forms!(@each $direction, Start::$place $(($offset))?, [$($offset)?], $($form $name $($end)?),*);
    };
    (@each $direction:ident, $place:expr, $offset:tt, $($form:ident $name:ident $($end:ident)?),*) => {$(
        forms!(@$form $name $($end)?, Direction::$direction, $place, $offset);
    )*};
    (@blocking $name:ident, $direction:expr, $place:expr, $offset:tt) => {
        forms!(@waits $name, $direction, $place, $offset, alone);
    };
    (@collective $name:ident, $direction:expr, $place:expr, $offset:tt) => {
        forms!(@waits $name, $direction, $place, $offset, wait_collectively);
    };
    (@waits $name:ident, $direction:expr, $place:expr, [$($offset:ident)?], $how:ident) => {
        pub fn $name(
            mpi: &Engine,
            file: &Rc<File>,
            $($offset: i64,)?
            region: Region,
            status: impl Statuses,
        ) -> Result<()> {
            report(Access::new(mpi, file, $direction, $place, region)?.$how(), status)
        }
    };
    (@nonblocking $name:ident, $direction:expr, $place:expr, [$($offset:ident)?]) => {
        pub fn $name(mpi: &Engine, file: &Rc<File>, $($offset: i64,)? region: Region) -> Started {
            let result = Access::new(mpi, file, $direction, $place, region)?.alone();
            spawn(mpi, file, std::future::ready(result))
        }
    };
    (@nonblocking_collective $name:ident, $direction:expr, $place:expr, [$($offset:ident)?]) => {
        pub fn $name(mpi: &Engine, file: &Rc<File>, $($offset: i64,)? region: Region) -> Started {
            let work = Access::new(mpi, file, $direction, $place, region)?.collectively();
            spawn(mpi, file, async { work.await? })
        }
    };
    (@split $name:ident $end:ident, $direction:expr, $place:expr, [$($offset:ident)?]) => {
        pub fn $name(mpi: &Engine, file: &Rc<File>, $($offset: i64,)? region: Region) -> Result<()> {
            file.begin(stringify!($end), || Access::new(mpi, file, $direction, $place, region))
        }

        pub fn $end(_: &Engine, file: &File, _: *mut u8, status: impl Statuses) -> Result<()> {
            report(file.end(stringify!($end)), status)
        }
    };
}

forms!(Read, At(offset): blocking read_at, nonblocking iread_at, collective read_at_all,
    nonblocking_collective iread_at_all, split read_at_all_begin read_at_all_end);
forms!(Write, At(offset): blocking write_at, nonblocking iwrite_at, collective write_at_all,
    nonblocking_collective iwrite_at_all, split write_at_all_begin write_at_all_end);
forms!(Read, Individual: blocking read, nonblocking iread, collective read_all,
    nonblocking_collective iread_all, split read_all_begin read_all_end);
forms!(Write, Individual: blocking write, nonblocking iwrite, collective write_all,
    nonblocking_collective iwrite_all, split write_all_begin write_all_end);
forms!(Read, Shared: blocking read_shared, nonblocking iread_shared);
forms!(Write, Shared: blocking write_shared, nonblocking iwrite_shared);
forms!(Read, Ordered: collective read_ordered, split read_ordered_begin read_ordered_end);
forms!(Write, Ordered: collective write_ordered, split write_ordered_begin write_ordered_end);

impl File {
    fn begin(&self, end: &'static str, access: impl FnOnce() -> Result<Access>) -> Result<()> {
        if let Some((open, _)) = *self.split.borrow() {
            return Err(fail!(ERR_IO, "a split collective has begun; call MPI_File_{open} first"));
        }
        let result = access()?.take_part()?;
        self.split.replace(Some((end, result)));
        Ok(())
    }

    fn end(&self, end: &'static str) -> Result<Status> {
        let begun = self.split.borrow_mut().take_if(|(open, _)| *open == end);
        begun.ok_or_else(|| fail!(ERR_IO, "no split collective of this kind has begun"))?.1
    }
}
