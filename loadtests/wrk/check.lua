-- Checks every answer, and prints one line of JSON after wrk's own summary.
--
--   wrk -t1 -c32 -d5s -s check.lua http://127.0.0.1:8080/default/xml/ -- body=xml.input answer=xml.answer
--
-- All the arguments are optional:
--   body=FILE      what to send
--   method=NAME    the default is POST with a body, and otherwise GET
--   answer=FILE    the right body of a 2xx; without it, any is right
--   /a /b ...      paths, which are requested in turn in place of the URL's

local threads = {}

function setup(thread)
  threads[#threads + 1] = thread
end

local function read(path)
  local file = assert(io.open(path, "rb"))
  local bytes = file:read("*a")
  file:close()
  return bytes
end

-- The counters are globals so that `done` can read them from each thread.
function init(args)
  local options, paths = {}, {}
  for _, argument in ipairs(args) do
    local key, value = argument:match("^(%a+)=(.*)$")
    if key then
      options[key] = value
    else
      paths[#paths + 1] = argument
    end
  end
  wrk.body = options.body and read(options.body)
  wrk.method = options.method or (wrk.body and "POST" or "GET")
  expected = options.answer and read(options.answer)
  ok, refused, wrong, failed = 0, 0, 0, 0

  -- With no such function, wrk builds its one request once.
  if #paths > 0 then
    local requests, turn = {}, 0
    for index, path in ipairs(paths) do
      requests[index] = wrk.format(nil, path)
    end
    request = function()
      turn = turn % #requests + 1
      return requests[turn]
    end
  end
end

function response(status, _, body)
  if status == 429 or status == 503 then
    refused = refused + 1
  elseif status < 200 or status > 299 then
    failed = failed + 1
  elseif expected and body ~= expected then
    wrong = wrong + 1
  else
    ok = ok + 1
  end
end

local function total(counter)
  local sum = 0
  for _, thread in ipairs(threads) do
    sum = sum + thread:get(counter)
  end
  return sum
end

function done(summary, latency)
  local broken = summary.errors
  local errors = total("failed") + broken.connect + broken.read + broken.write + broken.timeout
  local latencies = {}
  for index = 1, #latency do
    latencies[index] = string.format("[%d,%d]", latency(index))
  end
  print(string.format(
    '{"ok":%d,"refused":%d,"wrong":%d,"errors":%d,"elapsed_us":%d,"latencies":[%s]}',
    total("ok"), total("refused"), total("wrong"), errors, summary.duration, table.concat(latencies, ",")))
end
