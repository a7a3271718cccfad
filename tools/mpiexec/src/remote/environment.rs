//! Gives an agent the variables of the `mpiexec` that the user started, for its ranks to inherit.

use super::INVITATION_VARIABLE;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

/// How the variables begin that the other launcher has set for the agent.
const OF_THE_LAUNCHER: [&str; 9] = [
    INVITATION_VARIABLE,
    "HYDI_",
    "MPIR_CVAR_CH3_INTERFACE_HOSTNAME",
    "OMPI_",
    "PMI_",
    "PMIX_",
    "PRTE_",
    "SLURM_HOSTFILE",
    "SLURM_PMI",
];

/// How those begin of which a host's own value holds, if it has one.
const OF_THE_HOST: [&str; 13] = [
    "CUDA_VISIBLE_DEVICES",
    "DISPLAY",
    "GPU_DEVICE_ORDINAL",
    "KRB5CCNAME",
    "PBS_NODENUM",
    "PBS_TASKNUM",
    "PBS_VNODENUM",
    "ROCR_VISIBLE_DEVICES",
    "SLURM",
    "SSH_",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "ZE_AFFINITY_MASK",
];

fn is_among(name: &OsStr, beginnings: &[&str]) -> bool {
    beginnings.iter().any(|beginning| name.as_encoded_bytes().starts_with(beginning.as_bytes()))
}

/// What to set, or with `None` to remove. `srun` has passed the user's variables on itself, so what
/// differs `under_srun` is the work of Slurm or of the site's prolog, and stays.
pub fn changes(
    own: impl IntoIterator<Item = (OsString, OsString)>,
    users: Vec<(OsString, OsString)>,
    under_srun: bool,
) -> BTreeMap<OsString, Option<OsString>> {
    let own: BTreeMap<_, _> = own.into_iter().collect();
    let stale = own.keys().filter(|name| is_among(name, &OF_THE_LAUNCHER));
    let mut changes: BTreeMap<_, _> = stale.map(|name| (name.clone(), None)).collect();
    for (name, value) in users {
        let has_own = own.contains_key(&name) && !changes.contains_key(&name);
        let is_kept = has_own && (under_srun || is_among(&name, &OF_THE_HOST));
        if !is_kept && !["HOST", "HOSTNAME"].iter().any(|it| name == *it) {
            changes.insert(name, Some(value));
        }
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_variables_win_except_over_what_describes_the_host() {
        let parse = |text: &str| {
            let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.map(|(name, value)| (name.into(), value.into())).collect::<Vec<_>>()
        };
        let own = "CUDA_VISIBLE_DEVICES=2 OMPI_MCA_btl=x PATH=/bin PMIX_RANK=1";
        let users = "A=a CUDA_VISIBLE_DEVICES=0 HOSTNAME=login OMPI_MCA_btl=sm PATH=/opt";
        let changed = |under_srun| {
            let changes = changes(parse(own), parse(users), under_srun).into_iter();
            let show = |(name, value): (OsString, Option<OsString>)| {
                format!("{}={}", name.display(), value.unwrap_or("none".into()).display())
            };
            changes.map(show).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(changed(false), "A=a OMPI_MCA_btl=sm PATH=/opt PMIX_RANK=none");
        assert_eq!(changed(true), "A=a OMPI_MCA_btl=sm PMIX_RANK=none");
    }
}
