-- The job record is the truth. A Celery message only tells a worker to claim something, so a spare
-- one is harmless, and a lost one is made good by counting.
--
--   job:ID       hash   the record
--   jobs         zset   ID by order of arrival
--   queue:LANE   zset   ID by turn; the lanes are quick, long and declined
--   attended     zset   a blocking call's job, by the time when it counts as abandoned
--   expiries     zset   an ended job, by the time when it is forgotten
--   workers      zset   a worker, by the time when it counts as gone

local JOB_FORMAT = 1
local DURATION_BUCKETS = {0.01, 0.1, 1, 10, 60, 600, 3600, 86400}

local function job(id)
  return key('job:' .. id)
end

local function field(id, name)
  return call('HGET', job(id), name)
end

local function announce(id)
  call('PUBLISH', key('events'), id)
end

local function live_workers()
  return call('ZCOUNT', key('workers'), now, '+inf')
end

-- A task message in Celery's protocol 2, with no arguments. Sending it from here makes the record
-- and its message one atomic write.
local function wake_a_worker()
  local id = 'wake-' .. call('INCR', key('sequence'))
  call('LPUSH', key('celery'), '{"body":"W1tdLHt9LHt9XQ==","content-type":"application/json",'
    .. '"content-encoding":"utf-8","headers":{"lang":"py","task":"mdpserve.work","id":"' .. id
    .. '"},"properties":{"body_encoding":"base64","delivery_tag":"' .. id
    .. '","delivery_info":{"exchange":"","routing_key":"' .. key('celery') .. '"}}}')
end

-- Work already done pushes a job's turn back, by a minute at most: new jobs go first, and old
-- ones take turns and never starve.
local function turn(worked)
  return now + math.min(worked, 60000)
end

local function enqueue(id, lane)
  call('HSET', job(id), 'state', 'queued', 'lane', lane)
  call('ZADD', key('queue:' .. lane), turn(field(id, 'worked') or 0), id)
  wake_a_worker()
end

local function set_solution(id, solution)
  local previous = field(id, 'solution')
  if previous == solution then return end
  hold(solution, id)
  call('HSET', job(id), 'solution', solution)
  if previous then -- a checkpoint: let whoever is reading it finish
    keep(previous, 10000)
    release(previous, id)
  end
end

local function end_job(id, state)
  local lane, inputs, ttl, worked, blocking, abandoned, solution = unpack(call('HMGET', job(id),
    'lane', 'inputs', 'ttl', 'worked', 'blocking', 'abandoned', 'solution'))
  worked = tonumber(worked or 0)
  if blocking == '1' and not abandoned then -- its caller needs only the time to come back
    ttl = math.min(ttl, math.max(60000, 10 * worked))
  end
  if lane then call('ZREM', key('queue:' .. lane), id) end
  call('ZREM', key('attended'), id)
  for input in words(inputs) do release(input, id) end
  if solution then call('HDEL', object(solution), 'disposable') end
  call('HDEL', job(id), 'task', 'inputs')
  call('HSET', job(id), 'state', state, 'ended', now, 'expires', now + ttl)
  call('ZADD', key('expiries'), now + ttl, id)
  count('jobs:' .. state)
  count('job_seconds', worked / 1000)
  for _, bound in ipairs(DURATION_BUCKETS) do
    count('job_seconds:' .. bound, worked <= bound * 1000 and 1 or 0)
  end
  announce(id)
end

local function forget(id)
  local solution = field(id, 'solution')
  if solution then release(solution, id) end
  call('DEL', job(id))
  call('ZREM', key('jobs'), id)
  call('ZREM', key('expiries'), id)
end

local function cancel(id)
  local state = field(id, 'state')
  if state == 'queued' then
    end_job(id, 'cancelled')
  elseif state == 'running' then
    call('HSET', job(id), 'cancel', 1)
  end
end

local function read_job(id, with_solution)
  local record = call('HMGET', job(id), 'format', 'head', 'state', 'lane', 'progress', 'lost',
    'solution', 'cached', 'error', 'created', 'started', 'ended', 'expires', 'abandoned')
  record[15] = live_workers()
  record[16] = with_solution and record[12] and record[7] and call('HGET', object(record[7]), '0')
    or false
  return record
end

local function cached_solution(task_key)
  local engine = task_key ~= '' and call('GET', key('engine'))
  return engine and call('GET', key('result:' .. engine .. ':' .. task_key))
end

function operations.submit(id, fingerprint, task, head, lane, task_key, inputs, ttl, attend_for,
    max_queued)
  local blocking = attend_for ~= '0'
  local known, ended, abandoned = unpack(call('HMGET', job(id), 'fingerprint', 'ended', 'abandoned'))
  if known and known ~= fingerprint then return {'different'} end
  if known and not (ended and abandoned) then
    if not blocking then -- from now on it is wanted whether or not anyone waits
      call('ZREM', key('attended'), id)
      call('HSET', job(id), 'blocking', 0)
    end
    return {'job', read_job(id, blocking)}
  end

  local solution = cached_solution(task_key)
  if task_key ~= '' then count(solution and 'cache_hits' or 'cache_misses') end
  if solution and blocking then
    touch(solution)
    return {'cached', call('HGET', object(solution), '0')}
  end
  if not solution then
    for input in words(inputs) do
      if not exists(input) then return {'missing', input} end
    end
    if call('ZCARD', key('queue:quick')) + call('ZCARD', key('queue:long')) >= tonumber(max_queued)
    then return {'queue_full'} end
  end
  for input in words(solution or inputs) do hold(input, id) end -- before room is made
  if not make_room(#task) then
    for input in words(solution or inputs) do release(input, id) end
    return {'full'}
  end

  if known then forget(id) end -- its caller is back after all
  call('HSET', job(id), 'format', JOB_FORMAT, 'fingerprint', fingerprint, 'head', head,
    'task_key', task_key, 'ttl', ttl, 'blocking', blocking and 1 or 0, 'created', now)
  call('ZADD', key('jobs'), call('INCR', key('sequence')), id)
  if solution then
    set_solution(id, solution)
    call('HSET', job(id), 'cached', 1, 'progress', call('HGET', object(solution), 'progress'))
    end_job(id, 'succeeded')
  else
    call('HSET', job(id), 'task', task, 'inputs', inputs)
    for input in words(inputs) do touch(input) end
    if blocking then call('ZADD', key('attended'), now + attend_for, id) end
    enqueue(id, lane)
  end
  return {'job', read_job(id)}
end

function operations.read_job(id, attend_for)
  if attend_for == '0' then return read_job(id) end
  call('ZADD', key('attended'), 'XX', now + attend_for, id)
  return read_job(id, true)
end

function operations.list_jobs(before, limit)
  local page = call('ZREVRANGEBYSCORE', key('jobs'), before, '-inf', 'WITHSCORES', 'LIMIT', 0, limit)
  local records = {}
  for i = 1, #page, 2 do records[#records + 1] = {page[i + 1], read_job(page[i])} end
  return records
end

function operations.cancel(id)
  cancel(id)
  return read_job(id)
end

function operations.delete_job(id)
  if not field(id, 'state') then return 'missing' end
  if not field(id, 'ended') then return 'unfinished' end
  forget(id)
  return 'ok'
end

function operations.live_workers()
  return call('ZRANGEBYSCORE', key('workers'), now, '+inf')
end

function operations.statistics()
  return {
    live_workers(), call('ZCARD', key('queue:quick')),
    call('ZCARD', key('queue:long')) + call('ZCARD', key('queue:declined')),
    call('ZCARD', key('leases')), cache_bytes(), call('HGETALL', key('counters')),
  }
end
