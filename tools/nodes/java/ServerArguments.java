package plait;

import java.nio.file.Path;
import java.util.Map;
import org.elasticsearch.bootstrap.ServerArgs;
import org.elasticsearch.common.io.stream.OutputStreamStreamOutput;
import org.elasticsearch.common.logging.LogConfigurator;
import org.elasticsearch.common.settings.KeyStoreWrapper;
import org.elasticsearch.common.settings.SecureString;
import org.elasticsearch.common.settings.Settings;
import org.elasticsearch.env.Environment;
import org.elasticsearch.node.InternalSettingsPreparer;

/** Given a home and a config folder, prints the binary message that the server reads as it starts. */
public class ServerArguments {
    public static void main(String[] arguments) throws Exception {
        // The logger would print into the middle of the message.
        var message = new OutputStreamStreamOutput(System.out);
        System.setOut(System.err);
        LogConfigurator.configureWithoutConfig(Settings.EMPTY);

        Path config = Path.of(arguments[1]);
        Environment environment = InternalSettingsPreparer.prepareEnvironment(
            Settings.EMPTY, Map.of("path.home", arguments[0]), config, () -> "node");
        KeyStoreWrapper secrets = KeyStoreWrapper.bootstrap(config, () -> new SecureString(new char[0]));
        new ServerArgs(false, false, null, secrets, environment.settings(), config, environment.logsDir())
            .writeTo(message);
        message.flush();
    }
}
