"""A backlog-scaler plugin for RQ. It counts a queue's waiting, due and running jobs."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator
from functools import lru_cache

import grpc
from backlogscaler.plugin.v1 import plugin_pb2 as pb
from backlogscaler.plugin.v1 import plugin_pb2_grpc as service
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, RedisError

ONE_RETRY = Retry(NoBackoff(), 1)  # for a socket that closed while idle; the server backs off by itself
KEYS = [
    pb.Key(name="host", role=pb.ROLE_CONNECTION, required=True, help="The Redis server."),
    pb.Key(name="port", role=pb.ROLE_CONNECTION, type=pb.TYPE_INTEGER, default_value="6379", help="Its port."),
    pb.Key(name="database", role=pb.ROLE_CONNECTION, type=pb.TYPE_INTEGER, default_value="0", help="Its database."),
    pb.Key(name="password", role=pb.ROLE_CONNECTION, type=pb.TYPE_SECRET, help="Its password."),
    pb.Key(name="queue", default_value="default", help="The RQ queue."),
]


@lru_cache(maxsize=256)
def connect(host: str, port: str, database: str, password: str | None = None) -> Redis:
    return Redis(host=host, port=int(port), db=int(database), password=password, protocol=2, retry=ONE_RETRY)


class RQ(service.PluginServiceServicer):
    async def Describe(self, request: pb.DescribeRequest, context: object) -> pb.DescribeResponse:
        return pb.DescribeResponse(keys=KEYS)

    async def Read(self, request: pb.ReadRequest, context: object) -> AsyncIterator[pb.ReadResponse]:
        pipeline, now, reply = connect(**request.connection).pipeline(transaction=False), time.time(), pb.ReadResponse()
        for source in request.sources:  # in the order that jobs move, so that none slips between two counts
            queue = source.keys["queue"]
            pipeline.zcount(f"rq:scheduled:{queue}", "-inf", now)
            pipeline.llen(f"rq:queue:{queue}")
            pipeline.zcount(f"rq:wip:{queue}", now, "+inf")  # a job's score is when it counts as abandoned
        try:
            counts = await pipeline.execute(raise_on_error=False)
        except RedisError as error:
            counts = [error] * 3 * len(request.sources)
        for i in range(len(request.sources)):
            due, queued, running = own = counts[3 * i : 3 * i + 3]
            if failed := next((count for count in own if isinstance(count, RedisError)), None):
                failure = pb.Failure(message=str(failed), login_refused=isinstance(failed, AuthenticationError))
                reply.results.add(index=i, failure=failure)
            else:
                reply.results.add(index=i, sample=pb.Sample(waiting=due + queued, in_flight=running))
        yield reply

    async def Watch(self, request: pb.WatchRequest, context: object) -> AsyncIterator[pb.WatchResponse]:
        async with connect(**request.connection).pubsub() as link:  # Redis 6 announces writes with no setting
            await link.execute_command("CLIENT", "ID")
            me = await link.parse_response()
            await link.execute_command("CLIENT", "TRACKING", "ON", "REDIRECT", me, "BCAST", "PREFIX", "rq:queue:")
            await link.parse_response()
            await link.subscribe("__redis__:invalidate")
            async for message in link.listen():
                if message["type"] == "subscribe":
                    yield pb.WatchResponse()
                for key in message["data"] if isinstance(message["data"], list) else ():
                    yield pb.WatchResponse(keys={"queue": key.decode(errors="replace").removeprefix("rq:queue:")})


async def serve(address: str) -> None:
    server = grpc.aio.server()
    service.add_PluginServiceServicer_to_server(RQ(), server)
    server.add_insecure_port(address)
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:9400"))
