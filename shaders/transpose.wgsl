// Copies a matrix that is stored column by column into one that is stored row by row.
// A square passes through workgroup memory, so that both the loads and the stores are coalesced.

const BAND = THREADS / SIDE;

// The padding keeps a column of the square out of a single bank.
var<workgroup> square: array<real, SIDE * (SIDE + 1u)>;

fn run(workgroup: u32, thread: u32) {
    let corner = vec2(workgroup / p.squares_across, workgroup % p.squares_across) * SIDE;
    let fast = thread % SIDE;
#for n BANDS
    let slow_$n = thread / SIDE + $nu * BAND;
    square[fast * (SIDE + 1u) + slow_$n] =
        source(min(corner.x + fast, p.rows - 1u), min(corner.y + slow_$n, p.cols - 1u));
#end
    workgroupBarrier();
#for n BANDS
    if corner.x + slow_$n < p.rows && corner.y + fast < p.cols {
        set_result(corner.x + slow_$n, corner.y + fast, square[slow_$n * (SIDE + 1u) + fast]);
    }
#end
}
