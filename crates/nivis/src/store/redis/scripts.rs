//! The Lua scripts that make each write atomic. A write works on one hash, `KEYS[1]`, and is refused
//! if the seal, `KEYS[2]`, exists.
//!
//! Lua's numbers are doubles, exact only up to 2^53, so a counter's value stays a string here:
//! Redis itself does the arithmetic, and the result is read back as text.

macro_rules! write_script {
    ($($part:literal),+) => {
        concat!(
            "if redis.call('GET', KEYS[2]) then return redis.error_reply('SEALED for a move') end
             local hash = KEYS[1]
            ",
            $($part),+
        )
    };
}

/// A write of counters. `current` and `field` belong to the counter `ARGV[1]`.
macro_rules! counter_script {
    ($($part:literal),+) => {
        write_script!(
            "local name = ARGV[1]
             local field = 'next:' .. name
             local current = redis.call('HGET', hash, field)
             local function now()
               local time = redis.call('TIME')
               return string.format('%s%03d', time[1], math.floor(time[2] / 1000))
             end
            ",
            $($part),+
        )
    };
}

/// A write that compares counters. What is not a number is below nothing, and so is left alone.
macro_rules! raising_script {
    ($body:literal) => {
        counter_script!(
            "local function is_number(a) return a == '0' or string.match(a, '^%-?[1-9]%d*$') end
             local function below(a, b)
               if not is_number(a) then return false end
               local negative = string.sub(a, 1, 1) == '-'
               if negative ~= (string.sub(b, 1, 1) == '-') then return negative end
               if negative then a, b = b, a end
               return #a < #b or (#a == #b and a < b)
             end
            ",
            $body
        )
    };
}

/// Arguments: key, new text, and the expected text unless there should be no record. Returns 0 or 1.
pub const SWAP: &str = write_script!(
    "if redis.call('HGET', hash, ARGV[1]) ~= (ARGV[3] or false) then return 0 end
     redis.call('HSET', hash, ARGV[1], ARGV[2])
     return 1"
);

/// A write that deletes fields. It returns 0 or 1, or nil if the account may not delete, which the
/// versions of Redis and Valkey word in several ways.
macro_rules! deleting_script {
    ($body:literal) => {
        write_script!(
            "local function delete(...)
               local reply = redis.pcall('HDEL', hash, ...)
               if type(reply) ~= 'table' then return 1 end
               for _, words in ipairs({'no permissions', 'run this command'}) do
                 if string.find(reply.err, words, 1, true) then return false end
               end
               return reply
             end
            ",
            $body
        )
    };
}

/// Arguments: key, expected text.
pub const DELETE: &str = deleting_script!(
    "if redis.call('HGET', hash, ARGV[1]) ~= ARGV[2] then return 0 end
     return delete(ARGV[1])"
);

/// Arguments: name, expected next value.
pub const DELETE_COUNTER: &str = deleting_script!(
    "local name = ARGV[1]
     if redis.call('HGET', hash, 'next:' .. name) ~= ARGV[2] then return 0 end
     return delete('next:' .. name, 'step:' .. name, 'updated:' .. name)"
);

/// Arguments: the key and text of each record.
pub const LOAD_RECORDS: &str = write_script!(
    "for i = 1, #ARGV, 2 do
       if not redis.call('HGET', hash, ARGV[i]) then
         redis.call('HSET', hash, ARGV[i], ARGV[i + 1])
       end
     end"
);

/// Further keys: the hash of each guard. Arguments: name, amount, and then each guard's key and text.
/// The text follows a `=`, and is empty for no record. Returns the old value and whether it moved, or
/// nil.
pub const ADVANCE: &str = counter_script!(
    "if not current then return false end
     for i = 3, #KEYS do
       local text = redis.call('HGET', KEYS[i], ARGV[2 * i - 3])
       if (text and '=' .. text or '') ~= ARGV[2 * i - 2] then return false end
     end
     local reply = redis.pcall('HINCRBY', hash, field, ARGV[2])
     if type(reply) == 'table' then
       local overflow = string.find(reply.err, 'overflow', 1, true)
       if overflow or string.find(reply.err, 'not an integer', 1, true) then return {current, 0} end
       return reply
     end
     redis.call('HSET', hash, 'updated:' .. name, now())
     return {current, 1}"
);

/// Arguments: name, start, step, and then any guards as for [`ADVANCE`]. Returns 0 or 1.
pub const CREATE: &str = counter_script!(
    "if current then return 0 end
     for i = 3, #KEYS do
       local text = redis.call('HGET', KEYS[i], ARGV[2 * i - 2])
       if (text and '=' .. text or '') ~= ARGV[2 * i - 1] then return 0 end
     end
     redis.call('HSET', hash, field, ARGV[2], 'step:' .. name, ARGV[3], 'updated:' .. name, now())
     return 1"
);

/// Arguments: name, the least next value. Returns the old value, or nil.
pub const RAISE: &str = raising_script!(
    "if current and below(current, ARGV[2]) then
       redis.call('HSET', hash, field, ARGV[2], 'updated:' .. name, now())
     end
     return current"
);

/// Arguments: name, step. Returns 0 or 1.
pub const SET_STEP: &str = counter_script!(
    "if not current then return 0 end
     redis.call('HSET', hash, 'step:' .. name, ARGV[2])
     return 1"
);

/// Arguments: the name, next value and step of each counter. Returns nil, or the name and value of a
/// counter that is not a number.
pub const LOAD_COUNTERS: &str = raising_script!(
    "local ms = now()
     for i = 1, #ARGV, 3 do
       local name, value = ARGV[i], ARGV[i + 1]
       local field, updated = 'next:' .. name, 'updated:' .. name
       local current = redis.call('HGET', hash, field)
       if not current then
         redis.call('HSET', hash, field, value, 'step:' .. name, ARGV[i + 2], updated, ms)
       elseif not is_number(current) then
         return {name, current}
       elseif below(current, value) then
         redis.call('HSET', hash, field, value, updated, ms)
       end
     end"
);

/// Keys: the seal, and then each hash with its new name. Returns how many it had not yet retired.
/// The first `RENAME` only tests the right to, so that an account without it changes nothing.
pub const SEAL: &str = "
    local function rename(from, to)
      local reply = redis.pcall('RENAME', from, to)
      if reply.err and not string.find(reply.err, 'no such key', 1, true) then return reply end
    end
    local note, retired = 'sealed by nivis store move', 0
    local refusal = rename(KEYS[1], KEYS[1])
    if refusal then return refusal end
    redis.call('SET', KEYS[1], note)
    for i = 2, #KEYS, 2 do
      if type(redis.pcall('HGET', KEYS[i], '')) ~= 'table' then
        refusal = rename(KEYS[i], KEYS[i + 1])
        if refusal then return refusal end
        redis.call('SET', KEYS[i], note)
        retired = retired + 1
      end
    end
    return retired";

/// Fails if this account may not rename `KEYS[1]`, which need not exist.
pub const MAY_RENAME: &str = "
    local reply = redis.pcall('RENAME', KEYS[1], KEYS[1])
    if reply.err and not string.find(reply.err, 'no such key', 1, true) then return reply end";

/// Fails if the account may not write hashes. Redis checks rights before arguments, and these
/// arguments are wrong on purpose, so nothing is written.
pub const MAY_WRITE: &str = "
    local reply = redis.pcall('HSET', KEYS[1], 'field', 'value', 'odd')
    if not string.find(reply.err, 'wrong number', 1, true) then return reply end
    reply = redis.pcall('HINCRBY', KEYS[1], 'field', 'text')
    if not string.find(reply.err, 'not an integer', 1, true) then return reply end";
