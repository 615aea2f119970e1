using System;
using System.IO;
using System.Linq;
using System.Reflection;
using Api = Mono.Messaging;

namespace Postroad.Messaging.MonoProvider
{
    /// <summary>
    /// Runs a program with Postroad as its provider. Mono's own setting,
    /// <c>MONO_MESSAGING_PROVIDER</c>, takes no provider but the one for RabbitMQ.
    /// </summary>
    internal static class Launcher
    {
        internal static void Install()
        {
            var field = typeof(Api.MessagingProviderLocator).GetField("provider", BindingFlags.Instance | BindingFlags.NonPublic)
                ?? throw new NotSupportedException("This Mono chooses its provider in another way; build the program with Postroad.Messaging instead.");
            field.SetValue(Api.MessagingProviderLocator.Instance, new Provider());
        }

#if NETFRAMEWORK
        private static int Main(string[] arguments)
        {
            if (arguments.Length == 0 || !File.Exists(arguments[0]))
            {
                Console.Error.WriteLine("usage: mono Postroad.Messaging.MonoProvider.exe PROGRAM.exe [ARGUMENT...]");
                return 2;
            }
            // In a domain of its own, the program finds its own libraries and configuration.
            var program = Path.GetFullPath(arguments[0]);
            var setup = new AppDomainSetup { ApplicationBase = Path.GetDirectoryName(program), ConfigurationFile = program + ".config" };
            var domain = AppDomain.CreateDomain(Path.GetFileName(program), null, setup);
            domain.CreateInstanceFrom(typeof(Installer).Assembly.Location, typeof(Installer).FullName);
            return domain.ExecuteAssembly(program, arguments.Skip(1).ToArray());
        }

        /// <summary>Making one is the way to run code in another domain.</summary>
        private sealed class Installer : MarshalByRefObject
        {
            public Installer() => Install();
        }
#endif
    }
}
