// The rows of the step that starts at `top`.
let has_all_rows = top + STEP_ROWS <= p.rows;
#for i ROWS
let has_row_$i = top + row_in_step(group, $iu) < p.rows;
let row_$i = min(top + row_in_step(group, $iu), p.rows - 1u);
#end
#for i OWN_ROWS
let has_own_row_$i = top + row_in_step(group, $iu * RUN) + lane % RUN < p.rows;
let own_row_$i = min(top + row_in_step(group, $iu * RUN) + lane % RUN, p.rows - 1u);
#end
