-- Every operation of the Redis store, each of them atomic. docs/events.md describes the keys.
-- A position is a pair (millisecond, count), since one Lua number cannot hold it.

local taken = 0
local function take()
  taken = taken + 1
  return ARGV[taken]
end
local function digits(number) return string.format('%.0f', number) end
local function format_id(ms, count) return digits(ms) .. '-' .. digits(count) end
local function parse_id(id)
  local ms, count = string.match(id, '(%d+)-(%d+)')
  return tonumber(ms), tonumber(count)
end

local META, LOG, EVENTS, LEASES = 'ontal:meta', 'ontal:log', 'ontal:events', 'ontal:leases'
-- An entry of a stream cannot change, so a merged gap's new content is kept beside the log.
local NOTICES, REVISED = 'ontal:label:', 'ontal:revised'
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local operation, version = take(), take()

-- On every call, since a Redis without persistence may have restarted empty.
if redis.call('EXISTS', META) == 0 then
  local id = format_id(now, 0)
  redis.call('HSET', META, 'version', version, 'floor', id, 'head', id,
    'first_fence', digits(now * 1000), 'fence', digits(now * 1000))
end

local function holds(name, fence)
  local key = 'ontal:lease:' .. name
  local current = redis.call('HGET', key, 'fence')
  if current then return current == fence end
  if tonumber(fence) >= tonumber(redis.call('HGET', META, 'first_fence')) then return false end
  -- Redis has lost its data since it gave this lease, and no one else has asked for it.
  redis.call('HSET', key, 'fence', fence, 'expires', digits(now))
  redis.call('SADD', LEASES, name)
  return true
end

local function commit_one()
  local name, fence, serial, checkpoint = take(), take(), take(), take()
  local events = {}
  for i = 1, tonumber(take()) do
    events[i] = { stream = take(), label = take(), data = take(), fields = cjson.decode(take()) }
  end
  if not holds(name, fence) then return false end
  local key = 'ontal:lease:' .. name
  local last = redis.call('HMGET', key, 'serial', 'position')
  -- An attempt that timed out may arrive after its retry, and even after later commits.
  if last[1] and tonumber(last[1]) >= tonumber(serial) then return last[2] end

  local ms, count = parse_id(redis.call('HGET', META, 'head'))
  if now > ms then ms, count = now - 1, 999999 end
  local position = format_id(ms, count)
  for _, event in ipairs(events) do
    if count == 999999 then ms, count = ms + 1, 0 else count = count + 1 end
    local id = format_id(ms, count)
    -- First, because other programs touch this key: if it fails, nothing has been written.
    redis.call('XADD', EVENTS, id, unpack(event.fields))
    redis.call('XADD', LOG, id, 'event', event.data, 'stream', event.stream, 'label', event.label)
    redis.call('XADD', 'ontal:stream:' .. event.stream, id, '', '')
    redis.call('XADD', 'ontal:label:' .. event.label, id, '', '')
    redis.call('HSET', META, 'head', id)
  end
  redis.call('SET', 'ontal:checkpoint:' .. name, checkpoint)
  redis.call('HSET', key, 'serial', serial, 'position', position)
  return position
end

local function content(entry)
  return entry[2][6] == '' and redis.call('HGET', REVISED, entry[1]) or entry[2][2]
end

local operations = {}

function operations.version() return redis.call('HGET', META, 'version') end

function operations.commit()
  local positions = {}
  while taken < #ARGV do positions[#positions + 1] = commit_one() end
  return positions
end

-- The events come back as one string, which a client reads much faster than thousands.
function operations.scan()
  local after, limit, key = take(), take(), take()
  local entries = take() == '1' and redis.call('XREVRANGE', key, after, '-', 'COUNT', limit)
    or redis.call('XRANGE', key, '(' .. after, '+', 'COUNT', limit)
  local places, events = {}, {}
  for i, entry in ipairs(entries) do
    if key ~= LOG then entry = redis.call('XRANGE', LOG, entry[1], entry[1])[1] end
    events[i] = content(entry)
    places[i] = entry[1] .. '-' .. #events[i]
  end
  local ends = redis.call('HMGET', META, 'floor', 'head')
  return { table.concat(places, ' '), table.concat(events), ends[1], ends[2] }
end

function operations.trim()
  local before_ms, before_count = parse_id(take())
  local surplus, limit = redis.call('XLEN', LOG) - redis.call('XLEN', NOTICES) - take(), take()
  local keys, floor, deleted = { [LOG] = true, [EVENTS] = true }, nil, 0
  for i, entry in ipairs(redis.call('XRANGE', LOG, '-', '+', 'COUNT', limit)) do
    local ms, count = parse_id(entry[1])
    local is_recent = ms > before_ms or (ms == before_ms and count >= before_count)
    if is_recent and surplus <= 0 then break end
    if entry[2][6] == '' then redis.call('HDEL', REVISED, entry[1]) else surplus = surplus - 1 end
    keys['ontal:stream:' .. entry[2][4]], keys['ontal:label:' .. entry[2][6]] = true, true
    floor, deleted = entry[1], i
  end
  if not floor then return 0 end
  local ms, count = parse_id(floor)
  for key in pairs(keys) do
    redis.call('XTRIM', key, 'MINID', format_id(ms, count + 1))
    -- Deleting the public stream would delete its consumer groups.
    if key ~= LOG and key ~= EVENTS and redis.call('XLEN', key) == 0 then redis.call('DEL', key) end
  end
  redis.call('HSET', META, 'floor', floor)
  return deleted
end

function operations.count_notices() return redis.call('XLEN', NOTICES) end

function operations.revise()
  local revisions = {}
  while taken < #ARGV do
    local id, old, new = take(), take(), take()
    local entry = redis.call('XRANGE', LOG, id, id)[1]
    if not entry or content(entry) ~= old then return end
    revisions[#revisions + 1] = { id = id, new = new, index = 'ontal:stream:' .. entry[2][4] }
  end
  for _, each in ipairs(revisions) do
    if each.new == '' then
      for _, key in ipairs({ LOG, EVENTS, NOTICES, each.index }) do redis.call('XDEL', key, each.id) end
      redis.call('HDEL', REVISED, each.id)
    else
      redis.call('HSET', REVISED, each.id, each.new)
    end
  end
end

function operations.checkpoint() return redis.call('GET', 'ontal:checkpoint:' .. take()) end

function operations.acquire()
  local name, duration, force = take(), take(), take()
  local key = 'ontal:lease:' .. name
  if force == '0' and tonumber(redis.call('HGET', key, 'expires') or 0) > now then return false end
  -- Fences follow the clock, so that they keep rising even if Redis loses its latest writes.
  local fence = digits(math.max(redis.call('HGET', META, 'fence') + 1, now * 1000))
  redis.call('HSET', META, 'fence', fence)
  redis.call('DEL', key)
  redis.call('HSET', key, 'fence', fence, 'expires', digits(now + duration))
  redis.call('SADD', LEASES, name)
  redis.call('PERSIST', 'ontal:checkpoint:' .. name)
  return fence
end

function operations.renew()
  local expires, standings = digits(now + take()), {}
  while taken < #ARGV do
    local name, fence, note, standing = take(), take(), take(), 'lost'
    if holds(name, fence) then
      local key = 'ontal:lease:' .. name
      redis.call('HSET', key, 'expires', expires, 'note', note)
      standing = redis.call('HGET', key, 'recalled') and 'recalled' or 'held'
    end
    standings[#standings + 1] = standing
  end
  return standings
end

function operations.release()
  local name, fence, keep_seconds = take(), take(), take()
  if holds(name, fence) then
    redis.call('DEL', 'ontal:lease:' .. name)
    redis.call('SREM', LEASES, name)
    redis.call('EXPIRE', 'ontal:checkpoint:' .. name, keep_seconds)
  end
end

function operations.recall()
  local key = 'ontal:lease:' .. take()
  if redis.call('EXISTS', key) == 1 then redis.call('HSET', key, 'recalled', 1) end
end

function operations.leases()
  local states = {}
  for i, name in ipairs(redis.call('SMEMBERS', LEASES)) do
    local state = redis.call('HMGET', 'ontal:lease:' .. name, 'expires', 'note')
    states[i] = { name, (state[1] or 0) - now, state[2] or '' }
  end
  return states
end

function operations.put()
  local key, field, value, new, name, fence = take(), take(), take(), take(), take(), take()
  if name and not holds(name, fence) then return 0 end
  if new == '1' then return redis.call('HSETNX', 'ontal:records:' .. key, field, value) end
  redis.call('HSET', 'ontal:records:' .. key, field, value)
  return 1
end

function operations.records() return redis.call('HGETALL', 'ontal:records:' .. take()) end

function operations.delete()
  local key, field = take(), take()
  return redis.call('HDEL', 'ontal:records:' .. key, field)
end

return operations[operation]()
