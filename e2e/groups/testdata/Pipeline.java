import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Repartitioned;

/** A Kafka Streams application of two threads, whose work lies behind a repartition topic. */
public final class Pipeline {
  private Pipeline() {}

  /**
   * Runs until it is told to stop.
   *
   * @param args as for ShareWorker, and then the group's protocol
   */
  public static void main(String[] args) throws Exception {
    Path folder = Path.of(args[4]);
    var out = new PrintStream(Files.createTempFile(folder, "worker", ".txt").toFile());
    long each = TimeUnit.MILLISECONDS.toNanos(Long.parseLong(args[3]));
    var builder = new StreamsBuilder();
    builder
        .stream(args[2], Consumed.with(Serdes.String(), Serdes.String()))
        .selectKey((key, value) -> value)
        .repartition(Repartitioned.with(Serdes.String(), Serdes.String()))
        .foreach(
            (key, value) -> {
              LockSupport.parkNanos(each);
              out.println(value);
            });
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers", args[0],
            "application.id", args[1],
            "group.protocol", args[5],
            "num.stream.threads", 2,
            "commit.interval.ms", 1000,
            // A thread that is slow to poll can sync after each follow-up rebalance has begun.
            // It then never hears that its task has moved, and the group rebalances without end.
            "max.poll.records", 1,
            "state.dir", Files.createTempDirectory(folder, "state").toString());
    var streams = new KafkaStreams(builder.build(), new StreamsConfig(settings));
    Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
    streams.start();
  }
}
