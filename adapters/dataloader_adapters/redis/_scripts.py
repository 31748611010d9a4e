"""The Lua that makes each operation atomic.

An item is one hash. For each version it has a record, in the field `r<version>`, and a state, in
`s<version>`: the record's expiry, the time until which the lease is busy, and the lease's token.

Every script answers with one MessagePack array, an element for each key. That is one string for
the driver to parse, however many keys there are.
"""

import hashlib
from typing import Final


class Script:
    def __init__(self, *parts: str) -> None:
        self.source = "".join(parts).encode()
        self.sha = hashlib.sha1(self.source, usedforsecurity=False).hexdigest().encode()


_READING: Final = """
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local answers = {}

local function parse(state)
  if not state or #state < 16 then return 0, 0, '' end
  local expires_at, busy_until = struct.unpack('>dd', state)
  return expires_at, busy_until, string.sub(state, 17)
end

-- Each version that has a state, with that state.
local function states(key)
  local found = {}
  for _, field in ipairs(redis.call('HKEYS', key)) do
    if string.sub(field, 1, 1) == 's' then
      found[string.sub(field, 2)] = redis.call('HGET', key, field)
    end
  end
  return found
end
"""

_WRITING: Final = """
local LEASE_KEPT_SECONDS, NEVER = 600, 1e11

-- A key of another type is a damaged entry, which must not fail every batch that has it.
local function checked(key, found)
  if not found.err then return found end
  if not string.find(found.err, 'WRONGTYPE') then error(found) end
  redis.call('UNLINK', key)
  return {}
end

-- False if the server is full. Redis would let a script that has written go on past its limit.
local full = false
local function set(...)
  if not full then
    local outcome = redis.pcall('HSET', ...)
    full = type(outcome) == 'table' and outcome
    if full and not string.find(full.err, 'OOM') then error(full) end
  end
  return not full
end

-- Drop the versions that have ended, and have the key expire with the last of the others. While a
-- slot migrates, a script may not touch a key that it has emptied.
local function tidy(key, unwanted)
  local last, ended = 0, {}
  for version, state in pairs(states(key)) do
    local ends_at, busy_until, token = parse(state)
    if token ~= '' then ends_at = math.max(ends_at, busy_until + LEASE_KEPT_SECONDS) end
    if ends_at > now and version ~= unwanted then
      last = math.max(last, ends_at)
    else
      table.insert(ended, version)
    end
  end
  if last == 0 then return redis.call('UNLINK', key) end
  for _, version in ipairs(ended) do redis.call('HDEL', key, 's' .. version, 'r' .. version) end
  if last >= NEVER then
    redis.call('PERSIST', key)
  else
    redis.call('PEXPIREAT', key, string.format('%.0f', math.ceil(last * 1000)))
  end
end
"""

_ANSWER: Final = "return cmsgpack.pack(answers)"

READ: Final = Script(
    _READING,
    _WRITING,
    """
local state_field, record_field = 's' .. ARGV[1], 'r' .. ARGV[1]
local new_token, lease_seconds, force = ARGV[2], tonumber(ARGV[3]), ARGV[4] == '1'

local function lease(key, found)
  local expires_at, busy_until, token = parse(checked(key, found)[1])
  if not force and now < busy_until then return false end
  if force or token == '' then token = new_token end
  if not set(key, state_field, struct.pack('>dd', expires_at, now + lease_seconds) .. token) then
    return {''}
  end
  for version in pairs(force and states(key) or {}) do
    if version ~= ARGV[1] then redis.call('HDEL', key, 's' .. version, 'r' .. version) end
  end
  tidy(key)
  return {token}
end

-- A hit makes as few calls and looks up as few globals as it can.
local keys, try, unpack_state = KEYS, redis.pcall, struct.unpack
for i = 1, #keys do
  local found = try('HMGET', keys[i], state_field, record_field)
  local state, record = found[1], found[2]
  local hit = record and state and #state >= 16 and now < unpack_state('>d', state)
  answers[i] = not force and hit and record or lease(keys[i], found)
end
""",
    _ANSWER,
)
"""Answers with a record, `false` for a busy lease, or `[token]`, which is empty if it is full."""

WRITE: Final = Script(
    _READING,
    _WRITING,
    """
for i, key in ipairs(KEYS) do
  local version, lease, expiry, record = unpack(ARGV, 4 * i - 3, 4 * i)
  local expires_at, _, token = parse(checked(key, redis.pcall('HMGET', key, 's' .. version))[1])
  answers[i] = lease == '' or (token ~= '' and lease == 'L' .. token)
  if answers[i] then
    if expiry == '' then
      set(key, 's' .. version, struct.pack('>dd', expires_at, 0))
    else
      set(key, 's' .. version, expiry .. struct.pack('>d', 0), 'r' .. version, record)
    end
    if full then
      if lease == '' then error(full) end
      answers[i] = 0
    end
    tidy(key, full and version)
  end
end
""",
    _ANSWER,
)
"""Takes for each key a version, `L<token>` or nothing, an expiry or nothing, and a record.

Answers whether each was accepted, or 0 if it only ended the lease, as the server is full.
"""

_EACH_RECORD: Final = """
for i, key in ipairs(KEYS) do
  answers[i] = {}
  for version, state in pairs(states(key)) do
    local field = 'r' .. version
    if now < parse(state) and redis.call('HEXISTS', key, field) == 1 then
      table.insert(answers[i], %s)
    end
  end
end
"""

RECORDS: Final = Script(
    _READING,
    _EACH_RECORD % "{version, redis.call('HGET', key, field), string.sub(state, 1, 8)}",
    _ANSWER,
)

SIZES: Final = Script(_READING, _EACH_RECORD % "redis.call('HSTRLEN', key, field)", _ANSWER)

DELETE: Final = Script(
    "local answers = {}\n",
    "for i, key in ipairs(KEYS) do answers[i] = redis.call('UNLINK', key) end\n",
    _ANSWER,
)

PUBLISH: Final = Script(
    "redis.call('UNLINK', KEYS[1])\n",
    "local answers = {redis.call('PUBLISH', ARGV[1], ARGV[2])}\n",
    _ANSWER,
)
"""A script, so that a cluster sends it to the node that has its key.

It deletes that key, which is never stored, because a demoted node refuses only writes.
"""
