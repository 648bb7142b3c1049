// The row and column of place `index` in an upper triangle that is numbered column by column.
fn in_triangle(index: u32) -> vec2u {
    var col = u32((sqrt(8.0 * f32(index) + 1.0) - 1.0) * 0.5);
    col -= u32(col * (col + 1u) / 2u > index);
    col += u32((col + 1u) * (col + 2u) / 2u <= index);
    return vec2(index - col * (col + 1u) / 2u, col);
}
