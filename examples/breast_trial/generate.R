# Writes the three sites' files from the gbsg data of R's survival package. Run it in this folder.
g <- survival::gbsg
entered <- as.Date("1984-07-01") + (g$pid * 37) %% 1980
patients <- data.frame(
  arm = ifelse(g$hormon == 1, "tamoxifen", "control"), age = g$age, menopause = ifelse(g$meno == 1, "post", "pre"),
  size = g$size, grade = c("I", "II", "III")[g$grade], nodes = g$nodes, pgr = g$pgr, er = g$er,
  entered = entered, last_seen = entered + g$rfstime, relapsed = g$status
)
site <- c("north", "south", "north", "west", "south", "north", "west")[g$pid %% 7 + 1]
for (name in unique(site)) {
  write.csv(patients[site == name, ], file.path(name, "patients.csv"), row.names = FALSE, quote = FALSE)
}
