-- Models, logs, solutions and attachments. An object stays while anything holds it: a job, a named
-- policy, the solution that it belongs to, or a timer. One that nothing holds is cache.
--
--   object:ID    hash   format, info, tags, bytes, and the parts 0, 1, 2...
--   holders:ID   set
--   timers       zset   ID by the time when its timer lets go
--   cache        zset   ID by last use; cache_bytes is their total size
--   result:KEY   string the solution that answers a task

local function object(id)
  return key('object:' .. id)
end

local function exists(id)
  return call('EXISTS', object(id)) == 1
end

local function uncache(id)
  if call('ZREM', key('cache'), id) == 1 then
    call('DECRBY', key('cache_bytes'), call('HGET', object(id), 'bytes') or 0)
  end
end

local function hold(id, holder)
  call('SADD', key('holders:' .. id), holder)
  uncache(id)
end

local release

local function drop(id)
  local outputs, result = unpack(call('HMGET', object(id), 'outputs', 'result'))
  uncache(id)
  call('ZREM', key('timers'), id)
  call('DEL', object(id), key('holders:' .. id))
  if result and call('GET', result) == id then call('DEL', result) end
  for output in words(outputs) do release(output, id) end
end

function release(id, holder)
  local holders = key('holders:' .. id)
  if call('SREM', holders, holder) == 0 or call('EXISTS', holders) == 1 then return end
  local bytes, disposable = unpack(call('HMGET', object(id), 'bytes', 'disposable'))
  if disposable then
    drop(id)
  elseif bytes then
    call('ZADD', key('cache'), now, id)
    call('INCRBY', key('cache_bytes'), bytes)
  end
end

local function keep(id, milliseconds)
  hold(id, 'timer')
  call('ZADD', key('timers'), 'GT', now + milliseconds, id)
end

local function stop_timer(id)
  call('ZREM', key('timers'), id)
  release(id, 'timer')
end

local function touch(id)
  local lifetime = call('HGET', object(id), 'lifetime')
  if lifetime then keep(id, lifetime) else call('ZADD', key('cache'), 'XX', now, id) end
end

local function evict(wanted)
  while wanted > 0 do
    local oldest = call('ZRANGE', key('cache'), 0, 0)[1]
    if not oldest then return end
    wanted = wanted - (call('HGET', object(oldest), 'bytes') or 0)
    drop(oldest)
    count('evictions')
  end
end

local function cache_bytes()
  return tonumber(call('GET', key('cache_bytes')) or 0)
end

-- The last tenth of Redis's memory is left for the results of accepted jobs, and for Celery.
local function make_room(bytes)
  local memory = call('INFO', 'memory')
  local limit = tonumber(string.match(memory, '\nmaxmemory:(%d+)'))
  local excess = string.match(memory, 'used_memory:(%d+)') + bytes - 0.9 * limit
  if limit == 0 or excess <= 0 then return true end
  if excess > cache_bytes() then return false end
  evict(excess)
  return true
end

function operations.make_room(bytes)
  return make_room(bytes) and 'ok' or 'full'
end

function operations.stage(staging, index, part)
  call('HSET', key(staging), index, part)
end

function operations.renew_object(id, keep_for, renewable)
  if not exists(id) then return false end
  if renewable == '1' then call('HSET', object(id), 'lifetime', keep_for) end
  keep(id, keep_for)
  return 'ok'
end

-- A small object brings its parts along; a large one has them waiting under `staging`.
function operations.put(id, staging, parts, is_new_work, keep_for, renewable, ...)
  if not exists(id) then
    if staging == '' then
      if is_new_work == '1' and not make_room(0) then return 'full' end
    elseif call('HLEN', key(staging)) == tonumber(parts) then
      call('RENAME', key(staging), object(id))
      call('PERSIST', object(id))
    else
      return 'incomplete'
    end
    call('HSET', object(id), ...)
  elseif staging ~= '' then
    call('UNLINK', key(staging))
  end
  return operations.renew_object(id, keep_for, renewable)
end

function operations.open(id)
  touch(id)
  return call('HMGET', object(id), 'format', 'info', 'tags', '0')
end

function operations.delete_object(id)
  if not exists(id) then return {'missing'} end
  for _, holder in ipairs(call('SMEMBERS', key('holders:' .. id))) do
    if string.sub(holder, 1, 4) == 'job-' then return {'in_use', holder} end
  end
  drop(id)
  return {'ok'}
end

local function tidy_objects(cache_ttl, cache_budget)
  for _, id in ipairs(due('timers', now)) do stop_timer(id) end
  for _, id in ipairs(due('cache', now - cache_ttl)) do drop(id) end
  evict(cache_bytes() - cache_budget)
end
