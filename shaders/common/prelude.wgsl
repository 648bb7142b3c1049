// What every kernel starts from: the number type, its bits, and the entry point.
//
// The host puts the kernel's constants, its parameters `p` and an accessor for each matrix in front.
// A kernel defines `run(workgroup, thread)`.

#if F64
alias real = f64;
alias bits = u64;
const MANTISSA = 52u;
const BIAS = 1023;
const SIGN_BIT = 0x8000000000000000lu;
const INFINITY_BITS = 0x7ff0000000000000lu;
#else
alias real = f32;
alias bits = u32;
const MANTISSA = 23u;
const BIAS = 127;
const SIGN_BIT = 0x80000000u;
const INFINITY_BITS = 0x7f800000u;
#end

const ZERO = real(0.0);
const ONE = real(1.0);

// Drivers may assume that NaN and infinity do not occur, so tests for them look at the bits.
fn magnitude(x: real) -> bits { return bitcast<bits>(x) & ~SIGN_BIT; }
fn is_nan(x: real) -> bool { return magnitude(x) > INFINITY_BITS; }
fn is_infinite(x: real) -> bool { return magnitude(x) == INFINITY_BITS; }
fn is_finite(x: real) -> bool { return magnitude(x) < INFINITY_BITS; }
fn is_zero(x: real) -> bool { return magnitude(x) == bits(0); }
fn is_negative(x: real) -> bool { return bitcast<bits>(x) >= SIGN_BIT; }

// `p.zero` is 0, which the compiler cannot know.
fn from_bits(pattern: bits) -> real { return bitcast<real>(pattern ^ bits(p.zero)); }

// `x` as rounded here. The driver can neither reorder nor fuse arithmetic across it.
fn keep(x: real) -> real { return from_bits(bitcast<bits>(x)); }

fn infinity() -> real { return from_bits(INFINITY_BITS); }
fn nan() -> real { return from_bits(~SIGN_BIT); }
fn flag(condition: bool) -> real { return select(ZERO, ONE, condition); }
fn negated_if(x: real, negate: bool) -> real { return from_bits(bitcast<bits>(x) ^ select(bits(0), SIGN_BIT, negate)); }

// Always true, which the compiler cannot know. Work behind this test stays behind the loads in front of it, which the
// compiler would otherwise delay until they are needed.
fn after_loads(counter: u32) -> bool { return counter + 1u != p.zero; }

var<private> subgroup_lane: u32;

// Workgroups are numbered in one line, which the host folds because a dimension holds only 65,535.
@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) thread: u32,
#if SHUFFLES
    @builtin(subgroup_invocation_id) lane: u32,
#end
) {
#if SHUFFLES
    subgroup_lane = lane;
#end
    let workgroup = id.y * p.grid_width + id.x;
    if workgroup < p.groups {
        run(workgroup, thread);
    }
}
