//! A shuffle of a site's records that the analyst can repeat but not predict.

use std::sync::LazyLock;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use ring::hmac;

/// It lasts as long as the process and never leaves it. Whoever knew it could pick records by their position.
static KEY: LazyLock<hmac::Key> = LazyLock::new(|| hmac::Key::new(hmac::HMAC_SHA256, &rand::random::<[u8; 32]>()));

/// The middles of `records` equal steps from 0 to 1, shuffled.
pub fn draw(records: usize, seed: u64) -> Vec<f64> {
    let tag = hmac::sign(&KEY, [seed, records as u64].map(u64::to_le_bytes).as_flattened());
    let mut places: Vec<f64> = (0..records).map(|place| (place as f64 + 0.5) / records as f64).collect();
    places.shuffle(&mut StdRng::from_seed(std::array::from_fn(|index| tag.as_ref()[index])));
    places
}
