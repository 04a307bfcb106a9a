import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.JsonByteArray;
import java.io.BufferedOutputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.List;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** Drains one slot into a file with Debezium's embedded engine. The script "run" has the usage. */
public final class DebeziumPeer
        implements DebeziumEngine.ChangeConsumer<ChangeEvent<byte[], byte[]>> {
    private static final int TIMEOUT_MINUTES = 10;
    private static final int BUFFER_BYTES = 1 << 20;

    private final Connection connection;
    private final FileOutputStream file;
    private final BufferedOutputStream output;
    private final long expectedCount;
    private final CompletableFuture<Long> endNanos = new CompletableFuture<>();
    private long writtenCount;

    private DebeziumPeer(Connection connection, FileOutputStream file, long expectedCount) {
        this.connection = connection;
        this.file = file;
        this.output = new BufferedOutputStream(file, BUFFER_BYTES);
        this.expectedCount = expectedCount;
    }

    @Override
    public void handleBatch(
            List<ChangeEvent<byte[], byte[]>> events,
            DebeziumEngine.RecordCommitter<ChangeEvent<byte[], byte[]>> committer)
            throws InterruptedException {
        if (events.isEmpty()) {
            return;
        }
        try {
            for (var event : events) {
                output.write(event.value());
                output.write('\n');
            }
            output.flush();
            file.getChannel().force(false);
        } catch (IOException exception) {
            throw new UncheckedIOException(exception);
        }
        for (var event : events) {
            committer.markProcessed(event);
        }
        committer.markBatchFinished();
        writtenCount += events.size();
        if (writtenCount >= expectedCount) {
            endNanos.complete(System.nanoTime());
        }
    }

    /** Returns when the slot is active, or when the engine has failed. */
    private void waitForStreaming(String slotName) throws SQLException, InterruptedException {
        try (var query = connection.prepareStatement(
                "SELECT FROM pg_replication_slots WHERE slot_name = ? AND NOT active")) {
            query.setString(1, slotName);
            while (!endNanos.isDone() && query.executeQuery().next()) {
                Thread.sleep(2);
            }
        }
    }

    /** Returns the changes per second. */
    private long runEngine(Properties properties) throws Exception {
        try (var engine = DebeziumEngine.create(JsonByteArray.class)
                .using(properties)
                .using((_, message, cause) ->
                        endNanos.completeExceptionally(new IllegalStateException(message, cause)))
                .notifying(this)
                .build()) {
            Thread.ofPlatform().start(engine);
            waitForStreaming(properties.getProperty("slot.name"));
            long startNanos = System.nanoTime();
            long elapsedNanos = endNanos.get(TIMEOUT_MINUTES, TimeUnit.MINUTES) - startNanos;
            return expectedCount * TimeUnit.SECONDS.toNanos(1) / elapsedNanos;
        }
    }

    private static Properties loadProperties(Path path) throws IOException {
        var properties = new Properties();
        try (var reader = Files.newBufferedReader(path)) {
            properties.load(reader);
        }
        properties.setProperty("database.hostname", System.getenv("PGHOST"));
        properties.setProperty("database.port", System.getenv("PGPORT"));
        properties.setProperty("database.user", System.getenv("PGUSER"));
        properties.setProperty("database.dbname", System.getenv("PGDATABASE"));
        return properties;
    }

    private static Connection openConnection() throws SQLException {
        return DriverManager.getConnection("jdbc:postgresql://%s:%s/postgres?user=%s"
                .formatted(System.getenv("PGHOST"), System.getenv("PGPORT"), System.getenv("PGUSER")));
    }

    static void main(String[] arguments) {
        try (var connection = openConnection()) {
            var properties = loadProperties(Path.of(arguments[0]));
            var offsetPath = Path.of(arguments[1] + ".offsets");
            properties.setProperty("offset.storage.file.filename", offsetPath.toString());
            IO.println("ready");
            for (String line; (line = IO.readln()) != null; ) {
                String[] request = line.split(" ");
                properties.setProperty("slot.name", request[0]);
                Files.deleteIfExists(offsetPath);
                try (var file = new FileOutputStream(arguments[1])) {
                    var peer = new DebeziumPeer(connection, file, Long.parseLong(request[1]));
                    IO.println(peer.runEngine(properties));
                }
            }
        } catch (Exception exception) {
            exception.printStackTrace();
            // The engine's threads would keep the JVM running.
            System.exit(1);
        }
        System.exit(0);
    }
}
