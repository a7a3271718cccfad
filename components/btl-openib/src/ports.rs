//! Which ports are used, and whether the parameters are within their limits.

use crate::params::Params;
use crate::queues::Queue;
use crate::wire::{self, MOST_PORTS};
use tutti_abi::Error;
use tutti_abi::tracing::info;
use tutti_verbs::{Port, PortChoice};

pub fn find(params: &Params) -> Result<Vec<Port>, Error> {
    let names = tutti_verbs::device_names()?;
    let (mut ports, mut last_error) = (Vec::new(), None);
    let most = usize::try_from(params.max_btls).map_or(MOST_PORTS, |most| most.min(MOST_PORTS));
    let choice = PortChoice {
        include: &params.if_include,
        exclude: &params.if_exclude,
        gid_index: params.gid_index.try_into().ok(),
        pkey: params.pkey as u16,
    };
    for name in &names {
        if let Err(error) = choice.add_ports_of(name, &mut ports) {
            info!("{error}");
            last_error = Some(error);
        }
    }
    let ports = tutti_verbs::nearest(ports, most, |port| port.device.is_near());
    match last_error {
        _ if !ports.is_empty() => Ok(ports),
        Some(error) => Err(error.into()),
        None if names.is_empty() => Err("libibverbs finds no device".into()),
        None => Err(format!(
            "no port of {} is active and allowed by btl_openib_if_include, if_exclude and max_btls",
            names.join(", ")
        )
        .into()),
    }
}

/// The code of the MTU that `port` offers.
pub fn mtu(port: &Port, params: &Params) -> u32 {
    let chosen = ["256B", "512B", "1k", "2k", "4k"].iter().position(|name| *name == params.mtu);
    chosen.map_or(port.attributes.active_mtu, |index| index as u32 + 1)
}

pub fn check_limits(port: &Port, params: &Params, queues: &[Queue]) -> Result<(), Error> {
    let (limits, attributes) = (&port.device.limits, &port.attributes);
    let cq_room = limits.max_cqe.saturating_sub(crate::connector::COMPLETIONS as u32);
    let mut demands = vec![
        ("cq_size", params.cq_size, cq_room),
        ("send_queue_size", params.send_queue_size, limits.max_qp_wr),
        ("ib_qp_ous_rd_atom", params.ib_qp_ous_rd_atom, limits.max_qp_init_rd_atom),
        ("ib_max_rdma_dst_ops", params.ib_max_rdma_dst_ops, limits.max_qp_rd_atom),
        ("mtu", 128 << mtu(port, params), 128 << attributes.active_mtu),
    ];
    for Queue { size, window, shared } in queues {
        let most = if shared.is_some() { limits.max_srq_wr } else { limits.max_qp_wr };
        demands.push(("receive_queues", window.most, most));
        demands.push((
            "receive_queues",
            *size,
            attributes.max_msg_sz.saturating_sub(wire::HEAD as u32),
        ));
    }
    match demands.into_iter().find(|&(_, wanted, most)| wanted > most as usize) {
        Some((name, wanted, most)) => Err(beyond_limit(port, name, wanted, most as usize)),
        None => Ok(()),
    }
}

pub fn beyond_limit(port: &Port, name: &str, wanted: usize, most: usize) -> Error {
    format!("btl_openib_{name} asks for {wanted}, and the limit of {port} is {most}").into()
}
