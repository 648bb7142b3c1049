// Exchanges between threads. A workgroup is cut into groups of LANES neighbouring threads.
//
// Threads in one subgroup exchange by shuffles, and others through workgroup memory. SUBGROUP is 1 without subgroups.
// Distances and periods are constant powers of two, so each call compiles to one way or the other.

const GROUPS = THREADS / LANES;

var<workgroup> offered: array<real, THREADS>;

// Lets `from_lane` read `value` anywhere among `period` neighbours.
fn offer(value: real, thread: u32, period: u32) {
    if period > SUBGROUP {
        workgroupBarrier();
        offered[thread] = value;
        workgroupBarrier();
    }
}

fn from_lane(value: real, thread: u32, period: u32, lane: u32) -> real {
#if SHUFFLES
    if period <= SUBGROUP {
        return subgroupShuffle(value, (subgroup_lane & ~(period - 1u)) + lane);
    }
#end
    return offered[(thread & ~(period - 1u)) + lane];
}

fn from_partner(value: real, thread: u32, distance: u32) -> real {
#if SHUFFLES
    if distance < SUBGROUP {
        return subgroupShuffleXor(value, distance);
    }
#end
    offer(value, thread, 2u * distance);
    return offered[min(thread ^ distance, THREADS - 1u)];
}

// One level of a fold in a fixed tree. Both partners get the result.
fn fold_step(how: u32, value: real, thread: u32, distance: u32) -> real {
    return merge(how, value, from_partner(value, thread, distance));
}

// One level of two folds, in one exchange. The lower partner gets the result for `low`, and the other that for `high`.
fn fold_pair(how: u32, low: real, high: real, thread: u32, distance: u32) -> real {
    let is_high = (thread & distance) != 0u;
    return merge(how, select(low, high, is_high), from_partner(select(high, low, is_high), thread, distance));
}

fn fold_lanes(how: u32, value: real, thread: u32) -> real {
    var folded = value;
#for level LANE_LEVELS
    folded = fold_step(how, folded, thread, 1u << $levelu);
#end
    return folded;
}

// The first group gets the result. The number of groups need not be a power of two.
fn fold_groups(how: u32, value: real, thread: u32) -> real {
    var folded = value;
#for level GROUP_LEVELS
    folded = select(folded, fold_step(how, folded, thread, LANES << $levelu), (thread ^ (LANES << $levelu)) < THREADS);
#end
    return folded;
}
