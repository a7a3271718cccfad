//! Which port the executor uses.

use crate::engine::Failure;
use crate::params::Params;
use tutti_verbs::{Port, PortChoice, device_names};

/// The first port that is active and allowed, unless UCX has been told to use another of those.
pub fn find(params: &Params) -> Result<Port, Failure> {
    let choice = PortChoice {
        include: &params.if_include,
        exclude: &params.if_exclude,
        gid_index: params.gid_index.try_into().ok(),
        pkey: params.pkey as u16,
    };
    let (mut ports, mut failure) = (Vec::new(), Failure::NoPort);
    for name in device_names()? {
        if let Err(error) = choice.add_ports_of(&name, &mut ports) {
            failure = error.into();
        }
    }
    let for_ucx = std::env::var("UCX_NET_DEVICES").unwrap_or_default();
    ports.into_iter().min_by_key(|port| !lists(&for_ucx, &port.to_string())).ok_or(failure)
}

/// Whether a value of `UCX_NET_DEVICES` allows `port`, which is as in `mlx5_0:1`.
fn lists(setting: &str, port: &str) -> bool {
    let (list, excludes) = setting.strip_prefix('^').map_or((setting, false), |rest| (rest, true));
    let names_it = |entry| entry == port || port.split(':').next() == Some(entry);
    list.split(',').any(names_it) != excludes
}

#[test]
fn ucx_lists_ports_or_devices_to_use_or_to_avoid() {
    let settings = ["eth0,mlx5_1:1", "mlx5_1", "^mlx5_0:1", "mlx5_1:2", "mlx5_10:1", "^mlx5_1:1"];
    assert_eq!(settings.map(|it| lists(it, "mlx5_1:1")), [true, true, true, false, false, false]);
}
