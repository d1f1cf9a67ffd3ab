"""Build an Elasticsearch 9 home from its Maven jars, since Maven has no archive. It has no X-Pack."""

import shutil
import zipfile
from pathlib import Path

from .packages import fetch_maven_artifact, fetch_maven_classpath
from .plugins import SOURCES, compile_jar

LOGGING = """\
appender.console.type = Console
appender.console.name = console
appender.console.layout.type = PatternLayout
appender.console.layout.pattern = [%d{ISO8601}][%p][%c{1.}] %m%n
rootLogger.level = info
rootLogger.appenderRef.console.ref = console
"""


def assemble_elasticsearch(version: str, home: Path, older_home: Path) -> None:
    for directory in ("bin", "config", "lib/entitlement-bridge", "modules/transport-netty4"):
        (home / directory).mkdir(parents=True)
    for jar in fetch_maven_classpath(f"org.elasticsearch:elasticsearch:{version}"):
        shutil.copy(jar, home / "lib")
    bridge = fetch_maven_artifact(f"org.elasticsearch:elasticsearch-entitlement-bridge:{version}")
    shutil.copy(bridge, home / "lib" / "entitlement-bridge" / "bridge.jar")
    # These small parts come only in an archive, and the older ones fit: zstd is what matters in platform.
    for directory in ("entitlement-agent", "tools/ansi-console", "platform"):
        shutil.copytree(older_home / "lib" / directory, home / "lib" / directory)
    _add_transport(version, home)

    compile_jar(["ServerArguments"], home, home / "lib" / "launcher" / "launcher.jar")
    shutil.copy(SOURCES / "launch.sh", home / "bin" / "elasticsearch")
    (home / "bin" / "elasticsearch").chmod(0o755)
    (home / "config" / "log4j2.properties").write_text(LOGGING)
    (home / "config" / "jvm.options").touch()


def _add_transport(version: str, home: Path) -> None:
    module = home / "modules" / "transport-netty4"
    for jar in fetch_maven_classpath(f"org.elasticsearch.plugin:transport-netty4:{version}"):
        # The server refuses to start if it finds a class twice.
        if not (home / "lib" / jar.name).exists():
            shutil.copy(jar, module)
    with zipfile.ZipFile(module / f"transport-netty4-{version}.jar") as jar:
        for name in ("plugin-descriptor.properties", "entitlement-policy.yaml"):
            (module / name).write_bytes(jar.read(f"META-INF/es-plugins/transport-netty4/{name}"))
