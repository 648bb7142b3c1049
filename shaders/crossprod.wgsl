// `t(A) %*% B` and tsmm with a long inner dimension and a small, thin result, which memory bounds.
//
// Each thread keeps ROWS x COLS sums in registers and walks down the operands with a grid stride. Its cells are
// interleaved with its neighbours', so neighbouring threads read neighbouring columns and the cache serves the
// repeats. There is no barrier. A second pass adds the parts. After Ernst et al., arXiv 1905.03136.

#import product

fn run(group: u32, thread: u32) {
    let index = group * THREADS + thread;
    let part = index / p.tiles;
    if part >= p.parts {
        return;
    }
    let tile = tile_at(index % p.tiles, p.tiles_across);

#for i ROWS
    let row_$i = tile.x + $iu * p.tiles_down;
#for j COLS
    var sum_$i_$j = ZERO;
#end
#end
#for j COLS
    let col_$j = tile.y + $ju * p.tiles_across;
#end

    for (var k = part; k < p.depth; k += p.parts) {
#for j COLS
        let b_$j = right(k, min(col_$j, p.cols - 1u));
#end
#for i ROWS
        let a_$i = left(k, min(row_$i, p.rows - 1u));
#for j COLS
        sum_$i_$j = fma(a_$i, b_$j, sum_$i_$j);
#end
#end
    }

#for i ROWS
#for j COLS
    finish(part, tile, row_$i, col_$j, sum_$i_$j);
#end
#end
}
