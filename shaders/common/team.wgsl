// Folds across threads. A workgroup is cut into teams of LANES neighbouring threads.
//
// Each step swaps values between pairs of threads, so every thread ends with the result, in one fixed tree order.
// Partners in one subgroup swap by a shuffle, and others through workgroup memory. SUBGROUP is 1 without subgroups.

const TEAMS = THREADS / LANES;

var<workgroup> swapped: array<real, THREADS>;

fn from_partner(value: real, thread: u32, distance: u32) -> real {
#if SHUFFLES
    if distance < SUBGROUP {
        return subgroupShuffleXor(value, distance);
    }
#end
    workgroupBarrier();
    swapped[thread] = value;
    workgroupBarrier();
    return swapped[thread ^ distance];
}

fn fold_lanes(how: u32, value: real, thread: u32) -> real {
    var folded = value;
#for step LANE_STEPS
    folded = merge(how, folded, from_partner(folded, thread, 1u << $stepu));
#end
    return folded;
}

fn fold_teams(how: u32, value: real, thread: u32) -> real {
    var folded = value;
#for step TEAM_STEPS
    folded = merge(how, folded, from_partner(folded, thread, LANES << $stepu));
#end
    return folded;
}
