// Nothing but multiply-adds, in chains that do not wait for each other: the roof for arithmetic.

fn run(workgroup: u32, thread: u32) {
#for chain CHAINS
    var sum_$chain = real(thread + $chainu);
#end
    for (var step = 0u; step < p.steps; step++) {
#for repeat REPEATS
#for chain CHAINS
        sum_$chain = fma(sum_$chain, p.factor, p.factor);
#end
#end
    }
    var total = ZERO;
#for chain CHAINS
    total += sum_$chain;
#end
    set_result(workgroup, thread, total);
}
