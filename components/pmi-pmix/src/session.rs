//! libpmix, behind safe calls.

use pmix_sys::{
    BYTE_OBJECT, ByteObject, Data, GLOBAL, INT, Info, Pmix, Proc, Published, STRING, Status,
    UINT32, Value,
};
use std::ffi::{CStr, CString};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::{env, slice};
use tutti_abi::Error;

const LIBRARY: &str = "libpmix.so.2";

/// A connection to the launcher's server on this host.
pub struct Session {
    pmix: Pmix,
    me: Proc,
    is_connected: bool,
}

pub enum Datum {
    Number(u32),
    Text(String),
    Bytes(Vec<u8>),
    Other,
}

impl Session {
    pub fn open(library: &str) -> Result<Self, Error> {
        // SAFETY: each name is libpmix's own, or the user's word for it.
        let open = |path: PathBuf| unsafe { Pmix::open(path.as_os_str()) };
        let pmix = match library {
            "" => open(LIBRARY.into()).or_else(|why| beside_prterun().map_or(Err(why), open)),
            named => open(named.into()),
        };
        let pmix = pmix.map_err(|why| {
            format!("{why}. Install libpmix (Debian's libpmix2), or name it with pmi_pmix_library")
        })?;
        let mut session =
            Self { pmix, me: Proc { nspace: [0; 256], rank: 0 }, is_connected: false };
        session.connect().map(|()| session)
    }

    pub fn connect(&mut self) -> Result<(), Error> {
        // SAFETY: it fills in `me`, and needs no infos.
        let status = unsafe { (self.pmix.init)(&mut self.me, null(), 0) };
        self.check("PMIx_Init", status).map(|()| self.is_connected = true)
    }

    pub fn rank(&self) -> u32 {
        self.me.rank
    }

    pub fn put(&self, key: &CStr, bytes: &[u8]) -> Result<(), Error> {
        let bytes = ByteObject { start: bytes.as_ptr().cast_mut(), len: bytes.len() };
        let mut value = Value { kind: BYTE_OBJECT, data: Data { bytes } };
        // SAFETY: the library copies key and value, and changes neither.
        self.check("PMIx_Put", unsafe { (self.pmix.put)(GLOBAL, key.as_ptr(), &mut value) })
    }

    pub fn job_name(&self) -> Vec<u8> {
        let letters = self.me.nspace.iter().map(|letter| letter.to_ne_bytes()[0]);
        letters.take_while(|&letter| letter != 0).collect()
    }

    pub fn is_under_slurm(&self) -> bool {
        self.job_name().starts_with(b"slurm.")
    }

    pub fn is_under_prrte(&self) -> bool {
        self.job_name().starts_with(b"prte")
    }

    fn commit(&self) -> Result<(), Error> {
        // SAFETY: the library is initialised.
        self.check("PMIx_Commit", unsafe { (self.pmix.commit)() })
    }

    /// With `collect`, every host gets all that was put.
    pub fn fence(&self, collect: bool) -> Result<(), Error> {
        self.commit()?;
        let wish = Info::flag(pmix_sys::COLLECT_DATA, collect);
        // SAFETY: no processes means the whole job, and there is one info.
        self.check("PMIx_Fence", unsafe { (self.pmix.fence)(null(), 0, &wish, 1) })
    }

    /// The job's `number`th stand-in for a fence. Each rank publishes a name once its children in a
    /// binary tree have, and then waits for the root's.
    pub fn meet_by_names(&self, number: u32, size: u32) -> Result<(), Error> {
        self.commit()?;
        let (job, rank) = (String::from_utf8(self.job_name())?, u64::from(self.rank()));
        let name_of = |rank| CString::new(format!("tutti.{job}.{number}.{rank}"));
        for child in (2 * rank + 1..=2 * rank + 2).filter(|&child| child < size.into()) {
            self.await_name(&name_of(child)?)?;
        }
        let own = Info::flag(&name_of(rank)?, true);
        // SAFETY: there is one info.
        self.check("PMIx_Publish", unsafe { (self.pmix.publish)(&own, 1) })?;
        self.await_name(&name_of(0)?)
    }

    fn await_name(&self, name: &CStr) -> Result<(), Error> {
        let Info { key, value, .. } = Info::flag(name, false);
        let mut found = Published { owner: self.me, key, value };
        let for_all = Value { kind: INT, data: Data { int: 0 } };
        let wait = Info { value: for_all, ..Info::flag(pmix_sys::WAIT, true) };
        // SAFETY: there is one of each, and the flag that is found owns no memory.
        self.check("PMIx_Lookup", unsafe { (self.pmix.lookup)(&mut found, 1, &wait, 1) })
    }

    pub fn get(&self, rank: u32, key: &CStr) -> Result<Datum, Error> {
        let (owner, mut value) = (Proc { rank, ..self.me }, null_mut());
        // SAFETY: each pointer is valid throughout the call.
        let status = unsafe { (self.pmix.get)(&owner, key.as_ptr(), null(), 0, &mut value) };
        self.check(&format!("PMIx_Get of {key:?}"), status)?;
        if value.is_null() {
            return Ok(Datum::Other);
        }
        // SAFETY: `kind` names the member in use. The value and what it points to are from `malloc`,
        // and are the caller's to free.
        unsafe {
            let Value { kind, data } = value.read();
            libc::free(value.cast());
            let (datum, owned) = match kind {
                UINT32 => (Datum::Number(data.uint32), null_mut()),
                STRING if !data.string.is_null() => {
                    let text = CStr::from_ptr(data.string).to_string_lossy();
                    (Datum::Text(text.into()), data.string.cast())
                }
                BYTE_OBJECT if data.bytes.start.is_null() => (Datum::Bytes(Vec::new()), null_mut()),
                BYTE_OBJECT => {
                    let ByteObject { start, len } = data.bytes;
                    (Datum::Bytes(slice::from_raw_parts(start, len).into()), start.cast())
                }
                _ => (Datum::Other, null_mut()),
            };
            libc::free(owned);
            Ok(datum)
        }
    }

    pub fn text(&self, rank: u32, key: &CStr) -> Result<String, Error> {
        match self.get(rank, key)? {
            Datum::Text(text) => Ok(text),
            _ => Err(format!("the launcher's {key:?} is not text").into()),
        }
    }

    pub fn number(&self, rank: u32, key: &CStr) -> Result<u32, Error> {
        match self.get(rank, key)? {
            Datum::Number(number) => Ok(number),
            _ => Err(format!("the launcher's {key:?} is not a number").into()),
        }
    }

    pub fn abort(&self, status: i32) {
        // SAFETY: no processes means the whole job.
        unsafe { (self.pmix.abort)(status, c"a rank ended the job".as_ptr(), null_mut(), 0) };
    }

    /// Until [`Self::connect`], libpmix refuses the other calls.
    pub fn disconnect(&mut self) -> Result<(), Error> {
        if !std::mem::take(&mut self.is_connected) {
            return Ok(());
        }
        // SAFETY: the library is initialised.
        self.check("PMIx_Finalize", unsafe { (self.pmix.finalize)(null(), 0) })
    }

    fn check(&self, call: &str, status: Status) -> Result<(), Error> {
        if status == pmix_sys::SUCCESS {
            return Ok(());
        }
        // SAFETY: it returns a static string for any number.
        let name = unsafe { CStr::from_ptr((self.pmix.error_string)(status)) };
        Err(format!("{call} failed with {}", name.to_string_lossy()).into())
    }
}

fn beside_prterun() -> Option<PathBuf> {
    let prterun = env::split_paths(&env::var_os("PATH")?)
        .find_map(|folder| folder.join("prterun").canonicalize().ok())?;
    Some(prterun.parent()?.with_file_name("lib").join(LIBRARY))
}
