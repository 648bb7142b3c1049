// Trigonometry. WGSL has none for float64, and promises only 11 bits for float32.

const HALF_PI = 1.5707963267948966;

// An angle as a whole number of quarter turns and a rest of at most an eighth of a turn.
struct Turns { quarters: u32, rest: real }

// A quarter turn in three parts, the first two short enough that their products with a count are exact.
#if F64
const QUARTER = array(1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21);
#else
const QUARTER = array(1.5703125, 0.0004837512969970703, 7.549789954891882e-08);
#end

#if F64
// The binary digits of 2 / pi, from 64 places before the point.
const TWO_OVER_PI = array(
    0x0000000000000000lu, 0xa2f9836e4e441529lu, 0xfc2757d1f534ddc0lu, 0xdb6295993c439041lu, 0xfe5163abdebbc561lu,
    0xb7246e3a424dd2e0lu, 0x06492eea09d1921clu, 0xfe1deb1cb129a73elu, 0xe88235f52ebb4484lu, 0xe99c7026b45f7e41lu,
    0x3991d639835339f4lu, 0x9c845f8bbdf9283blu, 0x1ff897ffde05980flu, 0xef2f118b5a0a6d1flu, 0x6d367ecf27cb09b7lu,
    0x4f463f669e5fea2dlu, 0x7527bac7ebe5f17blu, 0x3d0739f78a5292ealu, 0x6bfb5fb11f8d5d08lu, 0x56033046fc7b6bablu,
);

// 192 of those digits, from the one at `first`.
fn digits_of_two_over_pi(first: u32) -> vec3<u64> {
    var table = TWO_OVER_PI;
    let words = vec4(table[first / 64u], table[first / 64u + 1u], table[first / 64u + 2u], table[first / 64u + 3u]);
    return (words.xyz << vec3(first % 64u)) | ((words.yzw >> vec3(1u)) >> vec3(63u - first % 64u));
}

// The upper half of the 128-bit product.
fn upper_product(a: u64, b: u64) -> u64 {
    let low = 0xfffffffflu;
    let first = (a >> 32u) * (b & low) + (((a & low) * (b & low)) >> 32u);
    let second = (a & low) * (b >> 32u) + (first & low);
    return (a >> 32u) * (b >> 32u) + (first >> 32u) + (second >> 32u);
}

// Payne and Hanek's reduction: of 2 / pi, only 192 digits decide the product's last two whole bits and its fraction.
fn turns_of_large(x: real) -> Turns {
    let split = parts(x);
    let window = digits_of_two_over_pi(u32(split.exponent + 62));
    let from_below = upper_product(split.digits, window.z);
    let middle = split.digits * window.y + from_below;
    let carry = upper_product(split.digits, window.y) + select(0lu, 1lu, middle < from_below);
    let top = split.digits * window.x + carry;
    let fraction = real(bitcast<i64>((top << 2u) | (middle >> 62u))) + real((middle << 2u) >> 11u) * two_to_the(-53);
    return Turns(u32((top + (1lu << 61u)) >> 62u), keep(fraction * two_to_the(-64)) * HALF_PI);
}
#else
// A float32 angle this large has lost all its digits after the point already, so whole turns need not be exact.
fn turns_of_large(x: real) -> Turns { return turns_of_small(op_mod(x, 4.0 * HALF_PI)); }
#end

fn turns_of_small(x: real) -> Turns {
    let count = floor(x * (1.0 / HALF_PI) + 0.5);
    return Turns(u32(count), keep(keep(keep(x - count * QUARTER[0]) - count * QUARTER[1]) - count * QUARTER[2]));
}

// The sine and the cosine.
fn circular(angle: real) -> vec2<real> {
    if !is_finite(angle) {
        return vec2(nan());
    }
    var turns: Turns;
    if abs(angle) < 1048576.0 {
        turns = turns_of_small(abs(angle));
    } else {
        turns = turns_of_large(abs(angle));
    }
    let x = turns.rest;
    let square = -x * x;
    var series = vec2(ZERO);
#for k 8
    series = series * square + vec2<real>(1.0 / FACTORIAL[17 - 2 * $k], 1.0 / FACTORIAL[16 - 2 * $k]);
#end
    let near = vec2(x + keep(x * square * series.x), ONE + keep(square * series.y));
    let turned = select(near, vec2(near.y, -near.x), (turns.quarters & 1u) != 0u);
    let opposite = (turns.quarters & 2u) != 0u;
    return vec2(negated_if(turned.x, opposite != is_negative(angle)), negated_if(turned.y, opposite));
}

fn op_sin(x: real) -> real { return circular(x).x; }
fn op_cos(x: real) -> real { return circular(x).y; }

fn op_tan(x: real) -> real {
    let both = circular(x);
    return both.x / both.y;
}

fn op_atan(value: real) -> real {
    // Measures from the nearest multiple of an eighth of a turn, which leaves a tangent below 0.42.
    let x = op_abs(value);
    let steep = less(real(2.414213562373095), x);
    let diagonal = less(real(0.41421356237309503), x);
    let start = select(select(ZERO, 0.5 * HALF_PI * ONE, diagonal), HALF_PI * ONE, steep);
    let t = keep(select(select(x, x - ONE, diagonal), -ONE, steep) / select(select(ONE, x + ONE, diagonal), x, steep));
    let square = -t * t;
    var series = ZERO;
#for k 20
    series = series * square + 1.0 / (41.0 - 2.0 * $k.0);
#end
    return negated_if(start + keep(t + keep(t * square * series)), is_negative(value));
}

fn op_asin(x: real) -> real { return op_atan(keep(x / keep(op_sqrt(keep(ONE - x) * keep(ONE + x))))); }
fn op_acos(x: real) -> real { return 2.0 * op_atan(keep(op_sqrt(keep(keep(ONE - x) / keep(ONE + x))))); }
