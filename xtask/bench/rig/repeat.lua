-- Sends recorded requests in turn. The arguments are their folder, their count, and any session ids.

function request() return wrk.format() end  -- Unless this exists at load, wrk caches one request.

---@param args string[]
function init(args)
  ---@type string[], integer
  local recorded, turn = {}, 0
  for i = 1, tonumber(args[2]) do
    recorded[i] = io.open(args[1] .. "/" .. i, "rb"):read("*a")
  end
  if #args == 2 then
    request = function()
      turn = turn + 1
      return recorded[turn % #recorded + 1]
    end
    return
  end
  ---@type string[]
  local heads = {}
  local start, middle, tail = recorded[1]:match('^(.-Mcp%-Session%-Id: )%S+(.-"id":)%d+(.*)$')
  for i = 3, #args do
    heads[i - 2] = start .. args[i] .. middle
  end
  request = function()
    turn = turn + 1
    return heads[turn % #heads + 1] .. (50000000 + turn) .. tail
  end
end

---@param summary table
---@param latency userdata
function done(summary, latency)
  local e = summary.errors
  print(string.format('{"requests":%d,"bytes":%d,"non_2xx":%d,"socket_errors":%d,"p50":%d,"p99":%d}',
    summary.requests, summary.bytes, e.status, e.connect + e.read + e.write + e.timeout,
    latency:percentile(50), latency:percentile(99)))
end
