-- A worker's hold on a job. Each claim raises the job's epoch, and only the holder of the present
-- epoch may write, so a worker that was frozen or cut off can change nothing when it comes back.
--
--   leases       zset   a running job, by the time when its lease lapses
--   claims       hash   a claim's token to its job
--   long:WORKER  set    the jobs in that worker's long slots

local LEASE = 8000
local MAX_LOST_ATTEMPTS = 5
local HEALTHY_RUN = 30000 -- a checkpoint after this long shows that the job is not what kills

local function owns(id, epoch)
  local state, present = unpack(call('HMGET', job(id), 'state', 'epoch'))
  return state == 'running' and present == epoch
end

local function has_long_slot(worker, long_slots)
  return call('SCARD', key('long:' .. worker)) < tonumber(long_slots)
end

local function take_long_slot(id, worker)
  call('SADD', key('long:' .. worker), id)
  call('HSET', job(id), 'lane', 'long')
end

local function end_lease(id)
  local worker, token, claimed = unpack(call('HMGET', job(id), 'worker', 'token', 'claimed'))
  call('ZREM', key('leases'), id)
  call('HDEL', key('claims'), token)
  call('SREM', key('long:' .. worker), id)
  call('HINCRBY', job(id), 'worked', math.max(0, now - claimed))
end

local function requeue(id, lane)
  if field(id, 'cancel') then return end_job(id, 'cancelled') end
  enqueue(id, lane)
  announce(id)
end

local function next_job(worker, engine, long_slots)
  local quick = call('ZRANGE', key('queue:quick'), 0, 0, 'WITHSCORES')
  if not has_long_slot(worker, long_slots) then return quick[1] end
  for _, id in ipairs(call('ZRANGE', key('queue:declined'), 0, 200)) do
    if not field(id, 'declined:' .. engine) then return id end
  end
  local long = call('ZRANGE', key('queue:long'), 0, 0, 'WITHSCORES')
  if quick[1] and not (long[1] and tonumber(long[2]) < tonumber(quick[2])) then return quick[1] end
  return long[1]
end

function operations.claim(token, worker, engine, long_slots)
  local id = call('HGET', key('claims'), token)
  if not id then
    id = next_job(worker, engine, long_slots)
    if not id then return false end
    local lane = field(id, 'lane')
    call('ZREM', key('queue:' .. lane), id)
    if lane ~= 'quick' then take_long_slot(id, worker) end
    call('HSET', key('claims'), token, id)
    call('ZADD', key('leases'), now + LEASE, id)
    call('HINCRBY', job(id), 'epoch', 1)
    call('HSET', job(id), 'state', 'running', 'worker', worker, 'token', token, 'claimed', now)
    call('HSETNX', job(id), 'started', now)
  end
  return {id, unpack(call('HMGET', job(id), 'format', 'epoch', 'lane', 'task', 'solution'))}
end

-- Answers with what the worker should do: go on, offer its slot, leave it, cancel, or give up.
function operations.renew(id, epoch, progress, long_slots, overstaying)
  if not owns(id, epoch) then return 'lost' end
  call('ZADD', key('leases'), now + LEASE, id)
  if progress ~= '' then call('HSET', job(id), 'progress', progress) end
  announce(id)
  local cancelled, lane, worker, worked, claimed = unpack(call('HMGET', job(id),
    'cancel', 'lane', 'worker', 'worked', 'claimed'))
  if cancelled then return 'cancel' end
  if lane == 'quick' then
    if overstaying == '0' then return 'go_on' end
    if not has_long_slot(worker, long_slots) then return 'leave' end
    take_long_slot(id, worker)
  end
  local waiting = call('ZRANGE', key('queue:long'), 0, 0, 'WITHSCORES')[2]
  return waiting and tonumber(waiting) < turn((worked or 0) + now - claimed) and 'offer' or 'go_on'
end

function operations.checkpoint(id, epoch, solution)
  if not owns(id, epoch) then return 'lost' end
  if not exists(solution) then return 'missing' end
  set_solution(id, solution)
  stop_timer(solution)
  if now - field(id, 'claimed') > HEALTHY_RUN then call('HDEL', job(id), 'lost_in_a_row') end
  return 'ok'
end

function operations.hand_over(id, epoch, declining_engine)
  if not owns(id, epoch) then return end
  end_lease(id)
  if declining_engine == '' then return requeue(id, 'long') end
  call('HSET', job(id), 'declined:' .. declining_engine, 1)
  requeue(id, 'declined')
end

function operations.finish(id, epoch, state, progress, failure, solution, outputs, caching_engine)
  if not owns(id, epoch) then return field(id, 'finished_by') == epoch and 'ok' or 'lost' end
  if solution ~= '' then
    if not exists(solution) then return 'missing' end
    set_solution(id, solution)
    stop_timer(solution)
    call('HSET', object(solution), 'outputs', outputs)
    for output in words(outputs) do hold(output, solution) end
    local task_key = field(id, 'task_key')
    if caching_engine ~= '' and task_key ~= '' then
      local result = key('result:' .. caching_engine .. ':' .. task_key)
      call('SET', result, solution)
      call('HSET', object(solution), 'result', result, 'progress', progress)
    end
  end
  if failure ~= '' then call('HSET', job(id), 'error', failure) end
  if state ~= 'cancelled' then call('HDEL', job(id), 'abandoned') end
  call('HSET', job(id), 'progress', progress, 'finished_by', epoch)
  end_lease(id)
  end_job(id, state)
  return 'ok'
end

local function reap_lapsed_leases()
  for _, id in ipairs(due('leases', now)) do
    end_lease(id)
    count('job_retries')
    call('HINCRBY', job(id), 'lost', 1)
    if call('HINCRBY', job(id), 'lost_in_a_row', 1) >= MAX_LOST_ATTEMPTS then
      end_job(id, 'failed')
    else
      requeue(id, field(id, 'lane'))
    end
  end
end

-- A healthy backlog has its messages already. Every worker is asked about the long lane, since
-- the one that took the message may have had no long slot free.
local function replace_lost_messages()
  local wanted = math.min(call('ZCARD', key('queue:quick')), 1000)
  if call('EXISTS', key('queue:long'), key('queue:declined')) > 0 then
    wanted = wanted + live_workers()
  end
  for _ = call('LLEN', key('celery')) + 1, wanted do wake_a_worker() end
end

-- Runs about once a second, whichever server or worker asks. After a gap Redis itself was away,
-- so nobody could renew anything, and all get the time to.
local function reap()
  local last, grace = unpack(call('HMGET', key('reaper'), 'last', 'grace'))
  last, grace = tonumber(last or 0), tonumber(grace or 0)
  if math.abs(now - last) < 900 then return false end
  if now - last > 3000 then grace = now + LEASE / 2 end
  call('HSET', key('reaper'), 'last', now, 'grace', grace)
  replace_lost_messages()
  call('ZREMRANGEBYSCORE', key('workers'), '-inf', now)
  if now < grace then return end
  reap_lapsed_leases()
  for _, id in ipairs(due('attended', now)) do
    call('ZREM', key('attended'), id)
    call('HSET', job(id), 'abandoned', 1)
    cancel(id)
  end
end

-- The cache answers for the engine of the worker that joined last.
function operations.worker_tick(worker, engine)
  if call('ZADD', key('workers'), now + LEASE / 2, worker) == 1 then
    call('SET', key('engine'), engine)
  end
  reap()
end

function operations.server_tick(cache_ttl, cache_budget)
  reap()
  for _, id in ipairs(due('expiries', now)) do forget(id) end
  tidy_objects(cache_ttl, cache_budget)
end
