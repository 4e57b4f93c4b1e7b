#!lua flags=allow-oom
-- These files run as one script, so each operation is atomic. Each is also safe to repeat, since a
-- reply can be lost. allow-oom lets accepted work finish in a full Redis; new work asks make_room.

local call = redis.call
local operations = {}

local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000) -- one clock for every host

local function key(name)
  return 'mdpserve:' .. name
end

local function count(name, amount)
  call('HINCRBYFLOAT', key('counters'), name, amount or 1)
end

local function due(zset, time)
  return call('ZRANGEBYSCORE', key(zset), '-inf', time, 'LIMIT', 0, 2000)
end

local function words(text)
  return string.gmatch(text or '', '%S+')
end
