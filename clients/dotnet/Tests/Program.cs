using System;
using System.Collections.Generic;
using System.Diagnostics.CodeAnalysis;
using System.Linq;
using System.Reflection;

namespace Tests
{
    /// <summary>
    /// Runs the public methods of the classes that its arguments name, against the computer that
    /// tests/dotnet.rs has started. No test framework is used, since the build takes no packages.
    /// </summary>
    internal static class Program
    {
        internal static readonly TimeSpan Patience = TimeSpan.FromSeconds(50);

        /// <summary>Has tests/dotnet.rs do something to the computer, and waits until it is done.</summary>
        internal static void Ask(string favour)
        {
            Console.WriteLine("please " + favour);
            Equal("done", Console.ReadLine());
        }

        internal static void Equal([AllowNull] object expected, [AllowNull] object actual)
        {
            if (!Equals(expected, actual))
            {
                throw new Exception($"expected {expected}, not {actual}");
            }
        }

        internal static void Same<T>(IEnumerable<T> expected, IEnumerable<T> actual) => Equal(string.Join(", ", expected), string.Join(", ", actual));

        internal static void Says(string part, string text) => Equal(part, text.Contains(part) ? part : text);

        internal static T Throws<T>(Action action)
            where T : Exception
        {
            try
            {
                action();
            }
            catch (T expected)
            {
                return expected;
            }
            throw new Exception($"no {typeof(T).Name} was thrown");
        }

        private static int Main(string[] suites)
        {
#if SYSTEM_MESSAGING
            // Mono's own provider would dial whatever listens on RabbitMQ's port.
            Says("Postroad", Mono.Messaging.MessagingProviderLocator.GetProvider().GetType().FullName);
            Equal("7", System.Configuration.ConfigurationManager.AppSettings["shop"]);
#endif
            var failures = 0;
            foreach (var suite in suites.Select(name => Type.GetType("Tests." + name) ?? throw new ArgumentException(name)))
            {
                foreach (var test in suite.GetMethods(BindingFlags.Public | BindingFlags.Static))
                {
                    try
                    {
                        test.Invoke(null, null);
                        Console.WriteLine("passed " + test.Name);
                    }
                    catch (TargetInvocationException failure)
                    {
                        failures++;
                        Console.Error.WriteLine($"{test.Name} failed: {failure.InnerException}");
                    }
                }
            }
            Console.WriteLine("finished");
            return failures == 0 ? 0 : 1;
        }
    }
}
