//! Which host each rank is on.

use crate::session::Session;
use pmix_sys::{ANL_MAP, HOSTNAME, NODE_LIST, RANK_WILDCARD};
use std::collections::HashMap;
use tutti_abi::Error;
use tutti_pmi_support::Mapping;

pub enum Placement {
    /// The launcher's own rule, which takes no request and no memory for each rank.
    Mapped(Mapping),
    Asked {
        /// By name, since not every launcher gives numbers for other hosts than this.
        numbers: HashMap<String, u32>,
        /// By rank, for those that have been asked for: the library leaks memory with each answer.
        answers: HashMap<u32, u32>,
    },
}

impl Placement {
    pub fn of(session: &Session) -> Result<Self, Error> {
        let rule = session.text(RANK_WILDCARD, ANL_MAP).ok();
        if let Some(mapping) = rule.as_deref().and_then(Mapping::parse) {
            return Ok(Self::Mapped(mapping));
        }
        let names = session.text(RANK_WILDCARD, NODE_LIST)?;
        let numbers = names.split(',').map(String::from).zip(0..).collect();
        Ok(Self::Asked { numbers, answers: HashMap::new() })
    }

    pub fn hosts(&self, ranks: u32) -> u32 {
        match self {
            Self::Mapped(mapping) => mapping.hosts(ranks),
            Self::Asked { numbers, .. } => numbers.len() as u32,
        }
    }

    pub fn ranks_in_a_row(&self, ranks: u32) -> Option<u32> {
        match self {
            Self::Mapped(mapping) => mapping.ranks_in_a_row(ranks),
            Self::Asked { .. } => None,
        }
    }

    pub fn host_of(&mut self, session: &Session, rank: u32) -> Result<u32, Error> {
        let (numbers, answers) = match self {
            Self::Mapped(mapping) => return Ok(mapping.host_of(rank)),
            Self::Asked { numbers, answers } => (numbers, answers),
        };
        if let Some(&known) = answers.get(&rank) {
            return Ok(known);
        }
        let name = session.text(rank, HOSTNAME)?;
        let number = numbers.get(&name).ok_or_else(|| format!("{name} is not in the job"))?;
        Ok(*answers.entry(rank).or_insert(*number))
    }
}
