-- The task store. Redis runs a script alone, so each operation is atomic.
--
-- KEYS[1] is a prefix with a hash tag, so the keys that are made from it share a slot:
--   format            the version of this layout
--   task:ID           a hash: owner, epoch, sequence, phase, until, entry, state, call
--   steps:ID          a hash of the task's steps
--   work              a stream with an entry for each queued or running task; a pending entry is a lease
--   expiring          the ids of the other tasks, scored by their expiry
--   owner:OWNER       ids, in the order of their bytes
--   working:OWNER     a set of the ids that are queued or running
--
-- KEYS[2] is the key `format`. While a Cluster moves the slot, each of two nodes has some of the keys, and it cannot
-- know which of them a script will make up. It does refuse a script that names two keys of which one is missing, and
-- KEYS[1] always is. So no operation sees half of the store.
--
-- Redis undoes nothing when a script fails. Out of memory, it refuses a script's first write if that is one that takes
-- memory, and no later one. So an operation is made whole or not at all, and a full Redis still lets tasks end.

local FORMAT = 1
-- Epochs tell workers apart, so they share one consumer and none is left behind by a crash.
local GROUP, CONSUMER = 'workers', 'worker'

local prefix, format_key = KEYS[1], KEYS[2]
local work, expiring = prefix .. 'work', prefix .. 'expiring'

local function task(id) return prefix .. 'task:' .. id end
local function steps(id) return prefix .. 'steps:' .. id end
local function owned(owner) return prefix .. 'owner:' .. owner end
local function working(owner) return prefix .. 'working:' .. owner end

local function read(id)
  local fields = redis.call('HMGET', task(id), 'owner', 'epoch', 'phase', 'until', 'state')
  return fields[2] and { id, unpack(fields) }
end

-- Epochs are compared as text, and some versions of Redis give a large number an exponent.
local function digits(number) return ('%d'):format(number) end

local function has_work() return redis.call('EXISTS', work) == 1 end

local function acknowledge(entry)
  redis.call('XACK', work, GROUP, entry)
  redis.call('XDEL', work, entry)
end

local function enter(id, owner, phase, expiry, epoch, state)
  local entry = ''
  if phase == 'queued' then
    if not has_work() then redis.call('XGROUP', 'CREATE', work, GROUP, 0, 'MKSTREAM') end
    entry = redis.call('XADD', work, '*', 'id', id)
  else
    redis.call('ZADD', expiring, expiry, id)
  end
  redis.call('HSET', task(id), 'phase', phase, 'until', expiry, 'entry', entry, 'epoch', epoch, 'state', state)
  if owner then redis.call(phase == 'queued' and 'SADD' or 'SREM', working(owner), id) end
  if phase == 'ended' then
    redis.call('HDEL', task(id), 'call')
    redis.call('UNLINK', steps(id))
  end
end

-- The stream entry and the sequence of a task that is running in this epoch.
local function held(id, epoch)
  local fields = redis.call('HMGET', task(id), 'phase', 'epoch', 'entry', 'sequence')
  if fields[1] == 'running' and fields[2] == epoch then return fields[3], tonumber(fields[4]) end
end

local operations = {}

function operations.create(id, phase, expiry, epoch, state, call, max_queued, per_owner, owner)
  -- A client may send a command again after it has lost the reply.
  if redis.call('EXISTS', task(id)) == 1 then return 'added' end
  if phase == 'queued' then
    if owner and redis.call('SCARD', working(owner)) >= tonumber(per_owner) then return 'owner' end
    local queued = has_work() and redis.call('XLEN', work) - redis.call('XPENDING', work, GROUP)[1] or 0
    if queued >= tonumber(max_queued) then return 'queue' end
  end
  redis.call('HSET', task(id), 'call', call)
  redis.call('SET', format_key, FORMAT)
  enter(id, owner, phase, expiry, epoch, state)
  if owner then
    redis.call('HSET', task(id), 'owner', owner)
    redis.call('ZADD', owned(owner), 0, id)
  end
  return 'added'
end

operations.get = read

function operations.replace(id, phase, expiry, epoch, state)
  local old = redis.call('HMGET', task(id), 'epoch', 'entry', 'owner')
  if old[1] ~= epoch then return 0 end
  if old[2] == '' then redis.call('ZREM', expiring, id) else acknowledge(old[2]) end
  enter(id, old[3], phase, expiry, digits(epoch + 1), state)
  return 1
end

function operations.claim(limit, lease)
  local claims = {}
  if not has_work() then return claims end
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  local function start(entry)
    local id = entry[2][2]
    local epoch = redis.call('HGET', task(id), 'epoch')
    -- Only eviction or an operator removes a task that has an entry.
    if not epoch then return acknowledge(entry[1]) end
    -- A failover can undo a claim. Counting up would then give the next worker the epoch that the last still holds.
    redis.call('HSET', task(id), 'epoch', digits(math.max(epoch + 1, now)), 'phase', 'running', 'sequence', 0)
    claims[#claims + 1] = { read(id), redis.call('HGET', task(id), 'call') }
  end
  for _, lapsed in ipairs(redis.call('XPENDING', work, GROUP, 'IDLE', lease, '-', '+', limit)) do
    -- It gives nothing for an entry that has been trimmed from the stream.
    for _, entry in ipairs(redis.call('XCLAIM', work, GROUP, CONSUMER, 0, lapsed[1])) do start(entry) end
  end
  if #claims < tonumber(limit) then
    local fresh = redis.call('XREADGROUP', 'GROUP', GROUP, CONSUMER, 'COUNT', limit - #claims, 'STREAMS', work, '>')
    for _, entry in ipairs(fresh and fresh[1][2] or {}) do start(entry) end
  end
  return claims
end

-- Its arguments, ids and epochs in turn, can be more than Lua's stack holds.
function operations.renew()
  local renewed = {}
  for at = 2, #ARGV, 2 do
    local entry = held(ARGV[at], ARGV[at + 1])
    if entry then redis.call('XCLAIM', work, GROUP, CONSUMER, 0, entry, 'JUSTID') end
    renewed[#renewed + 1] = entry and 1 or 0
  end
  return renewed
end

function operations.checkpoint(id, epoch, sequence, state)
  local entry, latest = held(id, epoch)
  if not entry then return 0 end
  if tonumber(sequence) >= latest then redis.call('HSET', task(id), 'sequence', sequence, 'state', state) end
  return 1
end

function operations.add_step(id, epoch, key, value)
  if not held(id, epoch) then return 0 end
  redis.call('HSETNX', steps(id), key, value)
  return 1
end

function operations.steps(id) return redis.call('HGETALL', steps(id)) end

function operations.list(owner, after, limit)
  local records = {}
  for _, id in ipairs(redis.call('ZRANGE', owned(owner), '(' .. after, '+', 'BYLEX', 'LIMIT', 0, limit)) do
    records[#records + 1] = read(id) or nil
  end
  return records
end

function operations.remove_expired(now, limit)
  local ids = redis.call('ZRANGE', expiring, '-inf', now, 'BYSCORE', 'LIMIT', 0, limit)
  for _, id in ipairs(ids) do
    local owner = redis.call('HGET', task(id), 'owner')
    if owner then redis.call('ZREM', owned(owner), id) end
    redis.call('ZREM', expiring, id)
    redis.call('UNLINK', task(id), steps(id))
  end
  return #ids
end

local format = tonumber(redis.call('GET', format_key) or FORMAT)
if format > FORMAT then
  return redis.error_reply('ERR the task store has format ' .. format .. ', and this release reads ' .. FORMAT .. '; upgrade')
end
return operations[ARGV[1]](unpack(ARGV, 2, 10))
