//! The Lua scripts that make each write atomic. Each works on one hash, `KEYS[1]`.
//!
//! Lua's numbers are doubles, exact only up to 2^53, so a counter's value stays a string here:
//! Redis itself does the arithmetic, and the result is read back as text.

/// Prefixes a counter's script with the fields of the counter `ARGV[1]`.
macro_rules! counter_script {
    ($body:literal) => {
        concat!(
            "local hash, name = KEYS[1], ARGV[1]
             local field = 'next:' .. name
             local current = redis.call('HGET', hash, field)
             local function touch()
               local now = redis.call('TIME')
               local ms = string.format('%s%03d', now[1], math.floor(now[2] / 1000))
               redis.call('HSET', hash, 'updated:' .. name, ms)
             end
            ",
            $body
        )
    };
}

/// Arguments: key, new text, and the expected text unless there should be no record. Returns 0 or 1.
pub const SWAP: &str = "
    if redis.call('HGET', KEYS[1], ARGV[1]) ~= (ARGV[3] or false) then return 0 end
    redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
    return 1";

/// Arguments: key, expected text. Returns 0 or 1.
pub const DELETE: &str = "
    if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
    return redis.call('HDEL', KEYS[1], ARGV[1])";

/// Arguments: name, amount. Returns the old value and whether it moved, or nil.
pub const ADVANCE: &str = counter_script!(
    "if not current then return false end
     local reply = redis.pcall('HINCRBY', hash, field, ARGV[2])
     if type(reply) == 'table' then
       local overflow = string.find(reply.err, 'overflow', 1, true)
       if overflow or string.find(reply.err, 'not an integer', 1, true) then return {current, 0} end
       return reply
     end
     touch()
     return {current, 1}"
);

/// Arguments: name, start, step. Returns 0 or 1.
pub const CREATE: &str = counter_script!(
    "if current then return 0 end
     redis.call('HSET', hash, field, ARGV[2], 'step:' .. name, ARGV[3])
     touch()
     return 1"
);

/// Arguments: name, the least next value. Returns the old value, or nil.
pub const RAISE: &str = counter_script!(
    "if not current then return false end
     if current ~= '0' and not string.match(current, '^%-?[1-9]%d*$') then return current end
     local function below(a, b)
       local negative = string.sub(a, 1, 1) == '-'
       if negative ~= (string.sub(b, 1, 1) == '-') then return negative end
       if negative then a, b = b, a end
       return #a < #b or (#a == #b and a < b)
     end
     if below(current, ARGV[2]) then
       redis.call('HSET', hash, field, ARGV[2])
       touch()
     end
     return current"
);
