# Your own table: CSV, TSV, Parquet, JSON Lines or Excel. Null and auto values are inferred.
name: null  # the name of its MLflow experiment. null: the file's name
source: file
path: ""
target: ""
task: auto  # or classification, regression
positive: null  # the positive one of two classes. null: the one that means yes, or else the rarer
drop: []
keep: []  # columns to use even though they look like identifiers
categorical: []
numeric: []
missing: []  # extra markers of a missing value, such as -200
sheet: null
encoding: null
separator: null  # or comma, semicolon, tab, pipe, space
skip: []  # line numbers to skip, counting from 1
header: null  # or true, false
decimal: null  # or point, comma
dates: null  # or day_first, month_first, year_first
image: null  # [height, width] or [height, width, channels]: read the columns as pixels
text: null  # a column to read as text. No other column is then used
max_words: 10000  # in the vocabulary
max_length: null  # of a text, in words. null: enough for 99% of the training texts, up to 256
