//! A UCC team. It is made within its first collective, whose messages carry what UCC must exchange.

use crate::context::Context;
use crate::plan::Plan;
use crate::{Component, devices};
use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};
use std::ptr::null_mut;
use std::rc::Rc;
use tutti_abi::Outcome;
use tutti_abi::bcol::Call;
use ucc_sys::*;

/// UCC tells teams apart by 15 bits.
const IDS: u64 = 1 << 15;
/// With so many draws that some rank has in use, the rest are taken to be as well.
const MOST_DRAWS: usize = 32;

pub struct Group {
    context: Rc<Context>,
    id: Cell<Option<u16>>,
    /// The team, or how all its collectives end.
    team: Cell<Option<Result<Handle, Outcome>>>,
    /// UCC matches collectives by their order, so each takes a number and waits for its turn.
    issued: Cell<u64>,
    served: Cell<u64>,
    /// What all ranks have [`crate::devices::available`], once the team is made.
    device_types: Cell<u8>,
}

/// An all-gather that UCC has asked for: its block, the room for all, and the length of one.
type Wanted = Cell<Option<(*mut u8, *mut u8, usize)>>;

impl Group {
    pub fn new(context: &Rc<Context>) -> Self {
        let (id, team, issued, served, device_types) = Default::default();
        Self { context: context.clone(), id, team, issued, served, device_types }
    }

    /// `plan`, or the same call on devices if every rank can make that.
    pub async fn best<'a>(&self, plan: Plan<'a>, call: &Call<'_>) -> Result<Plan<'a>, Outcome> {
        if !call.is_blocking() || plan.shape.len < devices::SHORTEST {
            return Ok(plan);
        }
        // An earlier call may still be making the team.
        call.until(|| self.served.get() >= self.issued.get()).await?;
        if self.device_types.get() == 0 {
            return Ok(plan);
        }
        let direct = plan.on_devices(call, self.device_types.get());
        let own = direct.as_ref().map_or(0, |&(_, memory_type)| memory_type as u8);
        let is_agreed = allgather(call, &[own]).await?.iter().all(|&theirs| theirs == own);
        Ok(direct.filter(|_| is_agreed).map_or(plan, |(direct, _)| direct))
    }

    /// Calls `post` with the team, in the order of the calls.
    pub async fn in_turn<T>(
        &self,
        bcol: &Component,
        call: &Call<'_>,
        post: impl FnOnce(Handle) -> Result<T, Outcome>,
    ) -> Result<T, Outcome> {
        let number = self.issued.replace(self.issued.get() + 1);
        let waited = call.until(|| self.served.get() >= number).await;
        if number == 0 {
            self.team.set(Some(self.create(bcol, call).await));
        }
        // A call that fails before its turn leaves the ranks out of step for good.
        waited.err().into_iter().for_each(|outcome| self.team.set(Some(Err(outcome))));
        self.served.update(|served| served + 1);
        post(self.team.get().expect("the first call has made it")?)
    }

    async fn create(&self, bcol: &Component, call: &Call<'_>) -> Result<Handle, Outcome> {
        let (id, context) = (self.agree_on_id(call).await?, &self.context);
        let types = allgather(call, &[devices::available(context.ucc)]).await?;
        self.device_types.set(types.into_iter().fold(u8::MAX, |all, theirs| all & theirs));
        let (rank, size) = (call.team().rank() as u32, call.team().size() as u32);
        let wanted = Wanted::new(None);
        let params = TeamParams {
            mask: UCC_TEAM_PARAM_FIELD_EP
                | UCC_TEAM_PARAM_FIELD_EP_RANGE
                | UCC_TEAM_PARAM_FIELD_OOB
                | UCC_TEAM_PARAM_FIELD_ID,
            ep: rank.into(),
            ep_range: UCC_COLLECTIVE_EP_RANGE_CONTIG,
            oob: OutOfBand {
                allgather: Some(on_allgather),
                req_test: Some(on_test),
                req_free: Some(on_test),
                coll_info: std::ptr::from_ref(&wanted).cast_mut().cast(),
                n_oob_eps: size,
                oob_ep: rank,
            },
            id: id.into(),
            ..Default::default()
        };
        let (mut team, _awake) = (null_mut(), context.stay_awake());
        // SAFETY: the context is live, and UCC uses `wanted` only while it is asked about the team here.
        let status = unsafe {
            (context.ucc.ucc_team_create_post)(
                &mut { context.handle },
                1,
                &Padded(params, [0; _]),
                &mut team,
            )
        };
        bcol.require(status, "make a team");
        loop {
            let mut status = UCC_INPROGRESS;
            let has_news = || {
                context.progress();
                // SAFETY: the team is live.
                status = unsafe { (context.ucc.ucc_team_create_test)(team) };
                status != UCC_INPROGRESS || wanted.get().is_some()
            };
            call.until(has_news).await?;
            bcol.require(status, "make a team");
            let Some((own, all, len)) = wanted.get() else { break };
            // SAFETY: UCC keeps both until it has seen the all-gather end.
            let blocks = allgather(call, unsafe { std::slice::from_raw_parts(own, len) }).await?;
            // SAFETY: as above.
            unsafe { all.copy_from(blocks.as_ptr(), blocks.len()) };
            wanted.set(None);
        }
        context.teams.borrow_mut().insert(id, team);
        bcol.counters.teams.add(1);
        Ok(team)
    }

    /// Other teams may be made at the same time, so rank 0 draws ids until all can reserve one.
    async fn agree_on_id(&self, call: &Call<'_>) -> Result<u16, Outcome> {
        for draw in 0..MOST_DRAWS {
            let own = (1 + RandomState::new().hash_one(draw) % (IDS - 2)) as u16;
            let drawn = allgather(call, &own.to_le_bytes()).await?;
            let id = u16::from_le_bytes([drawn[0], drawn[1]]);
            let is_free = !self.context.teams.borrow().contains_key(&id);
            if is_free {
                self.context.teams.borrow_mut().insert(id, null_mut());
                self.id.set(Some(id));
            }
            if !allgather(call, &[is_free.into()]).await?.contains(&0) {
                return Ok(id);
            }
            self.id.take().into_iter().for_each(|id| self.context.release(id));
        }
        Err(Outcome::DECLINED)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.id.take().into_iter().for_each(|id| self.context.release(id));
    }
}

/// By Bruck's algorithm, in `log p` steps.
async fn allgather(call: &Call<'_>, own: &[u8]) -> Result<Vec<u8>, Outcome> {
    let (rank, size, each) = (call.team().rank(), call.team().size(), own.len());
    let (all, mut have) = (call.scratch(size * each)?, 1);
    all.slice(0, each).write(own);
    while have < size {
        let count = have.min(size - have);
        call.receive((rank + have) % size, all.slice(have * each, count * each));
        call.send((rank + size - have) % size, all.slice(0, count * each));
        call.wait_all().await?;
        have += count;
    }
    let mut blocks = all.to_vec();
    blocks.rotate_right(rank * each);
    Ok(blocks)
}

unsafe extern "C" fn on_allgather(
    own: *mut u8,
    all: *mut u8,
    len: usize,
    wanted: Handle,
    request: *mut Handle,
) -> Status {
    // SAFETY: UCC passes on what it was given, and a place for the request.
    unsafe {
        (*wanted.cast::<Wanted>()).set(Some((own, all, len)));
        request.write(wanted);
    }
    UCC_OK
}

unsafe extern "C" fn on_test(wanted: Handle) -> Status {
    // SAFETY: it is the request from `on_allgather`.
    unsafe { &*wanted.cast::<Wanted>() }.get().map_or(UCC_OK, |_| UCC_INPROGRESS)
}
