//! Whether a gain stands above the noise.

/// A value with no effect wins all of them but one by chance once in 170 times.
pub const ROUNDS: usize = 11;
const LEAST_GAIN: f64 = 1.03;
/// What any one case may lose for the sake of the others.
const WORST_CASE: f64 = 0.97;

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// `rounds` has each case's speed-up in each round. `None` unless the gain is clear.
pub fn gain(rounds: &[Vec<f64>]) -> Option<f64> {
    let mean = |cases: &Vec<f64>| cases.iter().product::<f64>().powf(1.0 / cases.len() as f64);
    let (gain, losses) =
        (median(rounds.iter().map(mean)), rounds.iter().filter(|it| mean(it) <= 1.0));
    let harms = |case: usize| median(rounds.iter().map(|cases| cases[case])) < WORST_CASE;
    (gain >= LEAST_GAIN && losses.count() <= 1 && !(0..rounds[0].len()).any(harms)).then_some(gain)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(speed_ups: impl Fn(usize) -> [f64; 2]) -> Option<f64> {
        gain(&(0..ROUNDS).map(|round| speed_ups(round).to_vec()).collect::<Vec<_>>())
    }

    #[test]
    fn only_a_steady_gain_that_harms_no_case_counts() {
        assert_eq!(judged(|round| if round == 3 { [0.5; 2] } else { [1.0, 2.25] }), Some(1.5));
        assert_eq!(judged(|round| if round % 3 == 0 { [0.9; 2] } else { [1.5; 2] }), None);
        assert_eq!(judged(|_| [1.01; 2]), None);
        assert_eq!(judged(|_| [2.0, 0.9]), None);
    }
}
