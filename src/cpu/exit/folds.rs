//! A shuffle of a site's records.

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;

/// The middles of `records` equal steps from 0 to 1, shuffled.
pub fn draw(records: usize, seed: u64) -> Vec<f64> {
    let mut places: Vec<f64> = (0..records).map(|place| (place as f64 + 0.5) / records as f64).collect();
    places.shuffle(&mut StdRng::seed_from_u64(seed));
    places
}
