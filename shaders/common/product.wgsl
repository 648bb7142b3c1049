// What the two product kernels share. Both compute the sums over k of `left(k, row) * right(k, col)`, where the
// host writes `left` and `right`: a plain load, or a chain of maps. A row of `partial` takes one part of each sum.

#insert OPERANDS

// The place of tile `index`, where `across` tiles lie side by side. A symmetric result has only its upper triangle.
fn tile_at(index: u32, across: u32) -> vec2u {
#if SYMMETRIC
    var col = u32((sqrt(8.0 * f32(index) + 1.0) - 1.0) * 0.5);
    col -= u32(col * (col + 1u) / 2u > index);
    col += u32((col + 1u) * (col + 2u) / 2u <= index);
    return vec2(index - col * (col + 1u) / 2u, col);
#else
    return vec2(index / across, index % across);
#end
}

fn finish(part: u32, tile: vec2u, row: u32, col: u32, sum: real) {
    if row >= p.rows || col >= p.cols {
        return;
    }
#if SYMMETRIC
    // A tile on the diagonal holds both a cell and its mirror image, which may be rounded differently.
    if tile.x == tile.y && row > col {
        return;
    }
    set_partial(part, col * p.cols + row, sum);
#end
    set_partial(part, row * p.cols + col, sum);
}
