-- Named policies.
--
--   policy:NAME  hash   format, present, latest, and each version's "SOLUTION DIGEST TIME"
--   policies     zset   the names, for listing by prefix

local POLICY_FORMAT = 1
local KEPT_VERSIONS = 20

local function policy(name)
  return key('policy:' .. name)
end

local function present_version(name)
  return call('HGET', policy(name), 'present') or '0'
end

local function read_version(name, version)
  return string.match(call('HGET', policy(name), version) or '', '(%S+) (%S+)')
end

local function drop_version(name, version)
  local solution = read_version(name, version)
  if solution then release(solution, 'policy:' .. name .. '@' .. version) end
  call('HDEL', policy(name), version)
end

function operations.publish(name, solution, digest, if_version)
  local present = present_version(name)
  if select(2, read_version(name, present)) ~= digest then
    if if_version ~= '' and if_version ~= present then return {'moved', present} end
    if not exists(solution) then return {'missing'} end
    local version = call('HINCRBY', policy(name), 'latest', 1)
    hold(solution, 'policy:' .. name .. '@' .. version)
    call('HSET', policy(name), 'format', POLICY_FORMAT, 'present', version,
      version, solution .. ' ' .. digest .. ' ' .. now)
    call('ZADD', key('policies'), 0, name)
    drop_version(name, version - KEPT_VERSIONS)
  end
  return {'ok', call('HGETALL', policy(name))}
end

function operations.roll_back(name, to_version, if_version, request_id)
  local present = present_version(name)
  if present == '0' then return {'missing'} end
  if call('HGET', policy(name), 'rolled_back_by') ~= request_id then
    if if_version ~= '' and if_version ~= present then return {'moved', present} end
    local version = to_version ~= '' and to_version or present - 1
    if not read_version(name, version) then return {'not_kept', present} end
    call('HSET', policy(name), 'present', version, 'rolled_back_by', request_id)
  end
  return {'ok', call('HGETALL', policy(name))}
end

function operations.list_policies(from, to, limit)
  local records = {}
  for i, name in ipairs(call('ZRANGEBYLEX', key('policies'), from, to, 'LIMIT', 0, limit)) do
    records[i] = {name, call('HGETALL', policy(name))}
  end
  return records
end

function operations.present_versions(names)
  local records = {}
  for name in words(names) do
    local version = present_version(name)
    records[#records + 1] = {version, read_version(name, version) or false}
  end
  return records
end

function operations.delete_policy(name)
  local latest = tonumber(call('HGET', policy(name), 'latest'))
  if not latest then return 'missing' end
  for version = math.max(1, latest - KEPT_VERSIONS), latest do drop_version(name, version) end
  call('DEL', policy(name))
  call('ZREM', key('policies'), name)
  return 'ok'
end
