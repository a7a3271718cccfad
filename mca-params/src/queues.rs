//! The rule `syntax "receive_queues"`: Open MPI's way of listing a verbs transport's queues.

use crate::setting::excerpt;
use crate::value::integer;

const XRC: [char; 2] = ['X', 'x'];

/// Checks a list such as `P,128,256,192,128:S,65536,256`. An XRC queue has the fields of a shared
/// one, and becomes one.
pub(crate) fn canonical(text: &str) -> Result<String, String> {
    let queues = text.split(':').map(|queue| {
        check_queue(queue).map_err(|why| format!("in the queue {}, {why}", excerpt(queue)))?;
        Ok(queue.trim().strip_prefix(XRC).map_or(queue.into(), |rest| format!("S{rest}")))
    });
    Ok(queues.collect::<Result<Vec<_>, String>>()?.join(":"))
}

pub(crate) fn asks_for_xrc(text: &str) -> bool {
    text.split(':').any(|queue| queue.trim().starts_with(XRC))
}

fn check_queue(queue: &str) -> Result<(), String> {
    let mut fields = queue.split(',').map(str::trim);
    let (shared, most_fields) = match fields.next() {
        Some("P" | "p") => (false, 5),
        Some("S" | "s" | "X" | "x") => (true, 6),
        _ => return Err("the first field must be P (per peer) or S (shared)".into()),
    };
    let numbers = fields
        .map(|field| integer(field).ok().filter(|&number| number >= 0))
        .collect::<Option<Vec<_>>>()
        .ok_or("the fields after the letter must be whole numbers")?;
    if !(2..=most_fields).contains(&numbers.len()) {
        return Err(format!("there must be 2 to {most_fields} numbers: size, count, low mark…"));
    }
    let count = numbers[1];
    if numbers[0] == 0 || count == 0 {
        return Err("the size and the count must be above 0".into());
    }
    match (numbers.get(2), numbers.get(3), numbers.get(4)) {
        (Some(&low), ..) if low >= count => {
            Err(format!("the low mark {low} must be below the count {count}"))
        }
        (_, Some(0), _) if !shared => Err("the credit window must be above 0".into()),
        (_, _, Some(&first)) if shared && first > count => {
            Err(format!("the first count {first} may not exceed the count {count}"))
        }
        _ => Ok(()),
    }
}
