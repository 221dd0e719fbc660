"""Every limit, with its reason."""

# Bytes in one event. The widest model's event, at 17 digits a value, takes under a tenth of this.
MAX_EVENT_BYTES = 4 << 20

# Levels of JSON nesting. Real events have a handful; parsers recurse on each.
MAX_NESTING = 32

# Fields in one event or header, whether or not they become features.
MAX_FIELDS = 16_384

# Model columns: numeric fields, categories and products. The refit needs columns² memory.
MAX_COLUMNS = 4_096

# Dense numbers whose correlations SGD's preconditioner knows. Its two matrices then take 1 MB.
MAX_PRECONDITIONED = 256

# Values of one field that are columns of an exact fit, so that one field cannot take every column.
MAX_FIELD_COLUMNS = 1_000

# The largest --max-levels, at about 60 bytes a level. An entry of the table's index has 26 bits for a slot.
MAX_LEVELS = 60_000_000

# Uses of --cross. Each costs a lookup in every event.
MAX_CROSSES = 64

# Levels up to which a model lists them all, and how many of the strongest a larger one lists.
MAX_LISTED_LEVELS, STRONGEST_LEVELS = 4_096, 200

# Characters of a field's or category's name that are kept in the model.
MAX_NAME_CHARS = 1_000

# Largest usable magnitude. Sums of squares of such values still fit a float.
MAX_MAGNITUDE = 1e100

# Largest weight of an event. Weighted sums of squares still fit a float, and a weight fits 32 bits.
MAX_WEIGHT = 1e30

# Levels in --quantiles. Each takes 16 bytes of every event that waits.
MAX_QUANTILES = 99

# Bytes of buffered rows: what the default window shrinks to fit, and what an explicit one may ask for.
DEFAULT_WINDOW_BYTES = 96 << 20
MAX_WINDOW_BYTES = 4 << 30

# Events in the rolling metrics, at 64 bytes each.
MAX_ROLLING = 10_000_000

# Bytes that one Kafka record batch or Avro block may inflate to. Writers keep both near 1 MB by default.
MAX_INFLATED_BYTES = 256 << 20

# Records sent to Kafka and not yet acknowledged. The client itself sets no bound.
MAX_UNACKNOWLEDGED = 20_000

# Bytes in the state folder's own two rejects files, so that a bad feed cannot fill the disk.
MAX_REJECTS_BYTES = 64 << 20

# Bytes from a pipe that bring on a checkpoint before its time. The journal holds two such stretches.
MAX_UNSAVED_PIPE_BYTES = 256 << 20

# Bytes in an HTTP request's body.
MAX_BODY_BYTES = 8 << 20

# A quoted cell that goes on for longer is taken for a stray quote, which spoils only its own line.
MAX_QUOTED_LINES = 200
MAX_QUOTED_BYTES = 128 << 10

# Characters in the flat name of an object or array, which each of its fields repeats.
MAX_PATH_CHARS = 256

# Bytes of checkpoints older than the recent ones. A default window of 20 features fits all 78 of them.
MAX_HISTORY_BYTES = 2 << 30

# Bytes of unchanged pages that any checkpoint may write a second copy of: a default window of 20 features.
SECOND_COPY_BYTES = 12 << 20

# Rows times features of a window for local regression. They are held as two dense matrices, so this is 1 GB.
MAX_LOCAL_NUMBERS = 64 << 20

# Events in one HTTP request. Tiny ones would otherwise make an answer thirty times the body's size.
MAX_REQUEST_EVENTS = 100_000

# Values in one Avro or Protobuf record that holds a list of events. Defaults and nulls take no bytes in it.
MAX_RECORD_VALUES = 1 << 22

# Bytes in a schema, or in any other answer of a schema registry or a token service.
MAX_ANSWER_BYTES = 8 << 20

# Schemas that one schema may refer to, directly or not.
MAX_REFERENCES = 1_000

# The largest --max-keys, and the bytes that keys may take. With long seasons, the bytes lower the count.
MAX_KEYS, MAX_KEY_BYTES = 100_000_000, 4 << 30

# Bytes in a key's name.
MAX_KEY_NAME_BYTES = 1_000

# Seasons of a forecast, and the slots of one: a week of quarter hours. A slot takes 32 bytes a key.
MAX_SEASONS, MAX_SEASON_SLOTS = 4, 672

# Numbers that get a slope for each key, at 24 bytes each.
MAX_KEY_SLOPES = 64

# Bytes of rows that wait for their horizon to pass. From half of it on, the shared model gets a sample.
MAX_MATURING_BYTES = 2 << 30

# Targets that wait to enter their keys' history, at 32 bytes each.
MAX_PENDING_TARGETS = 64 << 20

# Steps of one forecast, and those of all its keys in one HTTP request.
MAX_FORECAST_STEPS = 100_000
