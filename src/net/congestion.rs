//! How much to send at once: Cubic, without its habit of reading every lost packet as congestion.
//!
//! Plain Cubic crawls on a long link that drops the odd packet. quinn's BBR does not, but it sends
//! about twice what a link can carry, at the expense of everyone else who uses it.

use std::any::Any;
use std::sync::Arc;
use std::time::Instant;

use quinn::congestion::{Controller, ControllerFactory, CubicConfig};
use quinn_proto::RttEstimator;

/// Lets a usual reply, such as the Gram matrix of 100 columns, arrive in one round trip on a new
/// connection.
const INITIAL_WINDOW: u64 = 96 << 10;
/// A round trip this many times the shortest shows a queue, and then any loss is congestion.
const QUEUED_ROUND_TRIP: f64 = 1.25;
/// With no queue to be seen, a round trip may lose this share of its window, and a few packets
/// more, by chance.
const CHANCE_SHARE: f64 = 0.02;
const CHANCE_PACKETS: u64 = 3;

pub(super) struct TolerantCubic;

impl ControllerFactory for TolerantCubic {
    fn build(self: Arc<Self>, now: Instant, mtu: u16) -> Box<dyn Controller> {
        let mut config = CubicConfig::default();
        config.initial_window(INITIAL_WINDOW);
        let cubic = Arc::new(config).build(now, mtu);
        Box::new(LossFilter {
            cubic,
            mtu,
            is_queued: false,
            round_start: now,
            lost_in_round: 0,
        })
    }
}

/// Tells Cubic only of the losses that look like congestion.
struct LossFilter {
    cubic: Box<dyn Controller>,
    mtu: u16,
    is_queued: bool,
    round_start: Instant,
    lost_in_round: u64,
}

impl Controller for LossFilter {
    fn on_ack(
        &mut self,
        now: Instant,
        sent: Instant,
        bytes: u64,
        app_limited: bool,
        rtt: &RttEstimator,
    ) {
        self.is_queued = rtt.get().as_secs_f64() > QUEUED_ROUND_TRIP * rtt.min().as_secs_f64();
        if sent > self.round_start {
            (self.round_start, self.lost_in_round) = (now, 0);
        }
        self.cubic.on_ack(now, sent, bytes, app_limited, rtt);
    }

    fn on_congestion_event(
        &mut self,
        now: Instant,
        sent: Instant,
        is_persistent: bool,
        lost_bytes: u64,
    ) {
        self.lost_in_round += lost_bytes;
        let by_chance =
            (CHANCE_SHARE * self.window() as f64) as u64 + CHANCE_PACKETS * u64::from(self.mtu);
        let is_marked_by_router = lost_bytes == 0;
        if is_persistent || is_marked_by_router || self.is_queued || self.lost_in_round > by_chance
        {
            self.cubic
                .on_congestion_event(now, sent, is_persistent, lost_bytes);
        }
    }

    fn on_mtu_update(&mut self, mtu: u16) {
        self.mtu = mtu;
        self.cubic.on_mtu_update(mtu);
    }

    fn window(&self) -> u64 {
        self.cubic.window()
    }

    fn initial_window(&self) -> u64 {
        self.cubic.initial_window()
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(Self {
            cubic: self.cubic.clone_box(),
            ..*self
        })
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_odd_loss_keeps_the_window_and_heavy_or_marked_loss_cuts_it() {
        let window_after = |losses: &[u64]| {
            let start = Instant::now();
            let (mut controller, later) = (
                Arc::new(TolerantCubic).build(start, 1200),
                start + Duration::from_secs(1),
            );
            losses
                .iter()
                .for_each(|&bytes| controller.on_congestion_event(later, later, false, bytes));
            controller.window()
        };
        assert_eq!(window_after(&[1200; 3]), INITIAL_WINDOW);
        assert!(window_after(&[1200; 6]) < INITIAL_WINDOW);
        assert!(window_after(&[0]) < INITIAL_WINDOW);
    }
}
