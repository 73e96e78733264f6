# Your own table: CSV, TSV, Parquet, JSON Lines or Excel. What is null or auto is inferred, and printed.
name: null  # of its MLflow experiment. null: the file's
source: file
path: ""
target: ""
task: auto  # or classification, regression
positive: null  # one of two classes. null: the one that says yes, or else the rarer
drop: []
keep: []  # columns that would be left out as identifiers
categorical: []
numeric: []
missing: []  # markers, such as -200, beyond the usual ones
sheet: null
encoding: null
separator: null  # or comma, semicolon, tab, pipe, space
skip: []  # lines to pass over, from 1
header: null  # or true, false
decimal: null  # or point, comma
dates: null  # or day_first, month_first, year_first
