-- KEYS: either one session, a hash that expires when it does, or the index of all sessions.
--
-- A session has its first `record`, and a field for each thing that can change, so that changes never collide: the
-- log `level`, and each subscription.
--
-- The index scores each id by when to look at it next. Only that look updates it, so using a session is one call.

local key = KEYS[1]

function operations.create(idle, record)
  redis.call('HSET', key, 'format', FORMAT, 'record', record)
  redis.call('PEXPIRE', key, idle)
end

function operations.touch(idle)
  if exists(key) then redis.call('PEXPIRE', key, idle) end
  return redis.call('HMGET', key, 'record', 'level')
end

function operations.fields()
  return exists(key) and redis.call('HKEYS', key) or {}
end

-- Each of the three changes returns whether the session had room for it.
function operations.set_level(level)
  if exists(key) then redis.call('HSET', key, 'level', level) end
  return 1
end

function operations.subscribe(field, limit)
  if not exists(key) then return 1 end
  local count = redis.call('HLEN', key) - #{ 'format', 'record' } - redis.call('HEXISTS', key, 'level')
  if count >= tonumber(limit) then return redis.call('HEXISTS', key, field) end
  redis.call('HSET', key, field, '')
  return 1
end

function operations.unsubscribe(field)
  if exists(key) then redis.call('HDEL', key, field) end
  return 1
end

function operations.remove()
  return exists(key) and redis.call('DEL', key) or 0
end

function operations.admit(id, idle, limit)
  if redis.call('ZCARD', key) >= tonumber(limit) then return 0 end
  redis.call('ZADD', key, now + idle, id)
  return 1
end

function operations.postpone(id, delay)
  redis.call('ZADD', key, 'XX', now + delay, id)
end

-- They stay listed, so that another replica looks at them if the caller dies.
function operations.claim_due(count, delay)
  local ids = redis.call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', 0, count)
  for _, id in ipairs(ids) do operations.postpone(id, delay) end
  return ids
end
